"""Runs GNU Radio Companion and its compiler with this Python and these blocks."""

import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import module_from_spec, spec_from_file_location
from inspect import signature
from pathlib import Path
from typing import Any

from gnuradio import gr
from pucg.resources import BLOCK_DEFINITIONS


def grc_finds_blocks() -> bool:
    """Whether GRC, started on its own, would find our block definitions."""
    from gnuradio.grc.core.Config import Config  # slow to import

    # Later releases of 3.10 also ask for the prefix.
    prefix = {"install_prefix": gr.prefix()}
    prefix = prefix if "install_prefix" in signature(Config).parameters else {}
    folders = Config(version=gr.version(), prefs=gr.prefs(), **prefix).block_paths
    return any(Path(folder, "pucg_equalizer_cc.block.yml").exists() for folder in folders)


def _environment() -> dict[str, str]:
    ours = "" if grc_finds_blocks() else str(BLOCK_DEFINITIONS)
    folders = filter(None, [os.environ.get("GRC_BLOCKS_PATH"), ours])
    return os.environ | {"GRC_BLOCKS_PATH": os.pathsep.join(folders)}


def _command(module: str, *arguments: str | Path) -> list[str | Path]:
    # The launchers name the system's Python, which cannot see a virtual environment, and on
    # Windows they are not scripts.
    code = f"import sys; del sys.path[0]; from gnuradio.grc.{module} import main; sys.exit(main())"
    return [sys.executable, "-c", code, *arguments]


def open_companion(files: Sequence[Path]) -> int:
    return subprocess.call(_command("main", *files), env=_environment())


def compile_flowgraphs(files: Sequence[Path], folder: Path) -> list[Path]:
    """Compile with grcc. Each file must be named for its flowgraph's id."""
    result = subprocess.run(
        _command("compiler", "--output", folder, *files),
        env=_environment(),
        capture_output=True,
        text=True,
    )
    programs = [folder / f"{file.stem}.py" for file in files]
    if result.returncode or not all(program.exists() for program in programs):
        raise RuntimeError(f"grcc failed:\n{result.stdout}{result.stderr}")
    return programs


def load_flowgraph(program: Path) -> Any:
    """The top block class of a compiled flowgraph."""
    spec = spec_from_file_location(program.stem, program)
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, program.stem)
