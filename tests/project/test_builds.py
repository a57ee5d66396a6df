"""The install routes, and the kernels from C++. Those that compile them all again are slow."""

import shutil
import subprocess
import sys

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


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {' and '.join(missing)}")


@pytest.mark.slow
def test_clang_builds_kernels_that_pass_their_tests(tmp_path):
    need("clang++")
    for name in "python", "lib", "include", "cmake":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    options = ["-DCMAKE_CXX_COMPILER=clang++", "-DPUCG_WERROR=ON", "-DPUCG_IN_PLACE=ON"]
    run(
        "cmake",
        "-S",
        tmp_path,
        "-B",
        tmp_path / "build",
        f"-DPython_EXECUTABLE={sys.executable}",
        *options,
    )
    run("cmake", "--build", tmp_path / "build", "--parallel", "2")
    python = "env", f"PYTHONPATH={tmp_path / 'python'}", sys.executable
    assert str(tmp_path) in run(*python, "-c", "from pucg import _native; print(_native.__file__)")
    run(*python, "-m", "pytest", "-q", ROOT / "tests/engine")


@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(
    ("architecture", "triplet"), [("arm64", "aarch64-linux-gnu"), ("armhf", "arm-linux-gnueabihf")]
)
def test_kernels_pass_their_tests_on_arm(architecture, triplet):
    need("apt-get", f"{triplet}-g++", f"qemu-{triplet.split('-')[0]}")
    run(ROOT / "tests/emulate.sh", architecture)


@pytest.mark.parametrize(
    "route",
    [
        "minimal",
        *(pytest.param(route, marks=pytest.mark.slow) for route in ("wheel", "git", "cmake")),
    ],
)
def test_install_route(route):
    assert run(ROOT / "tests/install.sh", route).endswith(f"{route}: works\n")
