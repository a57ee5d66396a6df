"""Imports point one way, and what each release documented still works."""

import ast
import re
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest

from helpers import ROOT
from pucg.blocks.companion import compile_flowgraphs

PACKAGE = ROOT / "python" / "pucg"
# Each may import only from itself and those before it.
LAYERS = [
    *("version", "resources", "recording", "settings", "signals", "theory", "engine", "filters"),
    *("frontend", "acquisition", "tracking", "receivers", "packets"),
    *("measure", "files", "blocks", "experiments", "cli"),
]
RELEASES = {"0.1.0": "b4b5b29", "0.2.0": "99f0b8c"}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports_of(path) if own in LAYERS else ():
            top, layer, *_ = [*name.split("."), ""]
            assert top not in ("gnuradio", "pmt") or own == "blocks", (path, name)
            if top == "pucg" and layer in LAYERS:
                assert LAYERS.index(layer) <= LAYERS.index(own), (path, name)
        assert own in (*LAYERS, "__init__", "__main__")


@pytest.fixture(scope="module", params=RELEASES.values(), ids=RELEASES)
def released(request, tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", request.param, "README.md", "docs", "apps"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder


def test_the_released_flowgraphs_compile_and_the_demo_runs(released):
    programs = compile_flowgraphs(sorted(released.rglob("*.grc")), released)
    said = subprocess.check_output(
        [sys.executable, released / "equalizer_demo.py"], text=True, timeout=60
    )
    assert len(programs) >= 13 and 2.3e-3 < float(re.search(r"^SER (\S+)", said, re.M)[1]) < 3.5e-3


def test_the_released_manuals_programs_run(released):
    pages = [
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
        for page in released.rglob("*.md")
    ]
    assert sum(map(len, pages)) > 5
    for examples in filter(None, pages):
        (released / "example.py").write_text("\n".join(examples))
        subprocess.run([sys.executable, "example.py"], cwd=released, check=True, timeout=100)
