"""Print where, relative to an install prefix, this Python looks for packages."""

import site
import sys
import sysconfig
from pathlib import Path

prefix = Path(sys.argv[1])
searched = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
inside = [folder for folder in searched if folder.is_relative_to(prefix / "lib")]
usual = sysconfig.get_path("platlib", "posix_prefix", {"platbase": str(prefix)})
print((inside[0] if inside else Path(usual)).relative_to(prefix))
