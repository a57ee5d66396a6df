"""The install routes, and the kernels under the sanitizers. These take most of the time."""

import subprocess

import pytest

import pucg
from helpers import ROOT

pytestmark = pytest.mark.timeout(450)


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


def test_kernels_pass_the_sanitizers(tmp_path):
    flags = "-Og -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    run(
        "cmake",
        "-S",
        ROOT / "tests/native",
        "-B",
        tmp_path,
        "-DCMAKE_BUILD_TYPE=None",
        f"-DCMAKE_CXX_FLAGS={flags}",
    )
    run("cmake", "--build", tmp_path, "--parallel", "2")
    assert run(tmp_path / "exercise").splitlines() == [
        f"{name} done" for name in pucg.instruction_sets()
    ]


@pytest.mark.parametrize("route", ["wheel", "cmake", "minimal"])
def test_install_route(route):
    assert run(ROOT / "tests/install.sh", route).endswith(f"{route}: works\n")
