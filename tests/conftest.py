import os

import pytest

from helpers import FLOWGRAPHS
from pucg.blocks.companion import compile_flowgraphs


@pytest.fixture(scope="session", autouse=True)
def private_settings(tmp_path_factory):
    """Keep GRC's, Qt's and Matplotlib's settings and caches out of the user's home."""
    home = tmp_path_factory.mktemp("home")
    os.environ.pop("GRC_BLOCKS_PATH", None)
    for name in "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR":
        os.environ[name] = str(home)
    return home


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    return {program.stem: program for program in compile_flowgraphs(FLOWGRAPHS, folder)}
