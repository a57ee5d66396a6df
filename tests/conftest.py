import json
import os

import pytest

from helpers import FLOWGRAPHS
from pucg.blocks.companion import compile_flowgraphs
from pucg.cli import main
from saved import SENT, X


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


@pytest.fixture
def run(capsys):
    def summary(command):
        assert main([*command.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return summary


@pytest.fixture
def refusal(capsys):
    def message(command):
        before = sorted(os.listdir())
        assert main(command.split()) == 1
        assert sorted(os.listdir()) == before
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return message


@pytest.fixture
def saved_link(tmp_path, monkeypatch):
    """Work in a folder that holds a link's symbols and samples."""
    monkeypatch.chdir(tmp_path)
    SENT.tofile("sent.cf32"), X.tofile("x.cf32")
