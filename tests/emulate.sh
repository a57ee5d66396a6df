#!/usr/bin/env bash
# Builds the kernels for a Raspberry Pi, and runs tests on them with Debian's own Python under qemu.
# usage: tests/emulate.sh arm64|armhf [PYTEST ARGUMENTS]
# It needs Debian or Ubuntu with qemu-user, and g++-aarch64-linux-gnu or g++-arm-linux-gnueabihf.
set -euo pipefail
architecture=${1:?name an architecture} && shift
case $architecture in
arm64) triplet=aarch64-linux-gnu ;;
armhf) triplet=arm-linux-gnueabihf ;;
*) echo "unknown architecture: $architecture" >&2 && exit 2 ;;
esac
source=$(cd "$(dirname "$0")/.." && pwd)
work=$source/build/$architecture
root=$work/root
libraries=$root/usr/lib/$triplet

if [ ! -e "$work/unpacked" ]; then
    mkdir -p "$work"/apt/{lists,archives}/partial "$root"
    touch "$work/apt/status"
    apt=(apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures::="$architecture"
        -o Dir::State="$work/apt" -o Dir::State::status="$work/apt/status" -o Dir::Cache="$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends libpython3-dev \
        python3-{scipy,hypothesis,pytest,pytest-timeout} >/dev/null
    for package in "$work"/apt/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
    find "$root" -type l -lname '/*' | while read -r link; do
        ln -sfn "$root$(readlink "$link")" "$link"
    done
    touch "$work/unpacked"
fi
python=("qemu-${triplet%%-*}" -L "$root" -E "LD_LIBRARY_PATH=$libraries/blas:$libraries/lapack"
    "$root/usr/bin/python3")

cmake -S "$source" -B "$work/kernels" -DPUCG_PYTHON=OFF -DPUCG_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR="${triplet%%-*}" -DCMAKE_CXX_COMPILER="$triplet-g++" >/dev/null
cmake --build "$work/kernels" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-2}" >/dev/null
rm -rf "$work/python" && mkdir "$work/python"
tar -C "$source/python" --exclude '*.so' --exclude __pycache__ -c pucg | tar -C "$work/python" -x
"$triplet-g++" -std=c++17 -O1 -shared -fPIC -fvisibility=hidden -Wno-psabi -I"$source"/{include,lib} \
    -I"$("$source/.venv/bin/python" -c 'import pybind11; print(pybind11.get_include())')" \
    -I"$(echo "$root"/usr/include/python3.*)" -idirafter "$root/usr/include" \
    "$source/lib/binding.cpp" "$work/kernels/lib/libpucg.a" -o "$work/python/pucg/_native.so"

cd "$source"
[ $# != 0 ] || set -- tests/engine
PYTHONPATH=$work/python:$source/tests "${python[@]}" -m pytest -q --noconftest --timeout 0 \
    -p no:cacheprovider "$@"
