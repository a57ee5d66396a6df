"""Where the block definitions and example flowgraphs are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# An installed copy carries them inside the package; a checkout has them at its top.
_ROOT = _PACKAGE if (_PACKAGE / "grc").is_dir() else _PACKAGE.parents[1]
BLOCK_DEFINITIONS = _ROOT / "grc"
EXAMPLES = _ROOT / "apps"
