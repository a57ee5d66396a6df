"""The install routes, and the kernels from C++. Those that compile them all again are slow."""

import subprocess

import pytest

import pucg
from helpers import ROOT

pytestmark = pytest.mark.timeout(1200)


def run(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    return done.stdout


def test_the_kernels_serve_a_cpp_program(tmp_path):
    source, library = ROOT / "tests/native/exercise.cpp", ROOT / "build/checkout/lib/libpucg.a"
    run("c++", "-std=c++17", "-I", ROOT / "include", source, library, "-o", tmp_path / "exercise")
    assert run(tmp_path / "exercise", "short").splitlines() == [
        f"{name} done" for name in pucg.instruction_sets()
    ]


@pytest.mark.slow
def test_kernels_pass_the_sanitizers(tmp_path):
    flags = "-O0 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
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


@pytest.mark.parametrize(
    "route",
    [
        "minimal",
        *(pytest.param(route, marks=pytest.mark.slow) for route in ("wheel", "git", "cmake")),
    ],
)
def test_install_route(route):
    assert run(ROOT / "tests/install.sh", route).endswith(f"{route}: works\n")
