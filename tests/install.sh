#!/usr/bin/env bash
# Installs gr-pucg by one route into an empty folder, and tries it there as a user would.
# usage: tests/install.sh wheel|git|cmake|conda|minimal
# "minimal" has neither GNU Radio nor a compiler. "git" installs the last commit.
set -euo pipefail
route=${1:?name a route}
source=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-/usr/bin/python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH GRC_BLOCKS_PATH
export CMAKE_BUILD_PARALLEL_LEVEL=2

mkdir "$work/source" "$work/empty"
git -C "$source" ls-files -z --cached --others --exclude-standard |
    tar -C "$source" --null --ignore-failed-read -T - -c | tar -C "$work/source" -x
cd "$work/empty"
prefix=$work/prefix

make_venv() { "$python" -m venv "$@" "$prefix"; }

case $route in
wheel)
    make_venv --system-site-packages
    "$prefix/bin/pip" wheel -q --no-deps -w "$work/dist" "$work/source"
    # From here on there is no compiler.
    mkdir "$work/none"
    for name in cc c++ gcc g++ clang clang++ cmake; do ln -s /bin/false "$work/none/$name"; done
    export PATH=$work/none:$PATH CC=/bin/false CXX=/bin/false
    "$prefix/bin/pip" install -q --only-binary :all: "$work"/dist/gr_pucg-*.whl
    ;;
git)
    make_venv --system-site-packages
    "$prefix/bin/pip" install -q "git+file://$source"
    ;;
cmake)
    # The environment stands in for /usr/local, which a test must not write to. The wheel has
    # the fast kernels; here one unoptimised set will do.
    make_venv --system-site-packages
    "$prefix/bin/pip" install -q pybind11 charset-normalizer sigmf soundfile tqdm zfec
    cmake -S "$work/source" -B "$work/build" -DCMAKE_INSTALL_PREFIX="$prefix" \
        -DPython_EXECUTABLE="$prefix/bin/python" -DPUCG_WIDE=OFF -DCMAKE_BUILD_TYPE=None
    cmake --build "$work/build"
    cmake --install "$work/build" >/dev/null
    cmake -S "$work/source/tests/native" -B "$work/user" -DINSTALLED=ON -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build "$work/user"
    "$work/user/exercise" short
    ;;
conda)
    conda=$(command -v micromamba || command -v mamba || command -v conda)
    "$conda" env create -q -y -p "$prefix" -f "$work/source/environment.yml"
    "$conda" run -p "$prefix" pip install -q "$work/source"
    "$prefix/bin/python" -c 'import numpy; from gnuradio import gr
assert numpy.__version__[0] == "2" and gr.version().startswith("3.10.12")'
    ;;
minimal)
    make_venv
    CXX=/bin/false "$prefix/bin/pip" install -q "$work/source"
    ;;
*) echo "unknown route: $route" >&2 && exit 2 ;;
esac

export PATH=$prefix/bin:$PATH
python - <<'PYTHON'
import numpy as np, pucg
sent = pucg.random_symbols("qpsk", 2000)
np.save("sent.npy", sent)
np.save("received.npy", pucg.signals.transmit(sent, [1, 0.5j], 25, np.random.default_rng(0)))
PYTHON
pucg equalize received.npy --training sent.npy --training-length 200 -o out.sigmf-meta | tee said
grep -q '^SER  *0$' said
head -c 4000 sent.npy >original
pucg send original -o packets.npy --sample-rate 1e6 --symbol-rate 150e3
python - <<'PYTHON'
import numpy as np, pucg
rng, x = np.random.default_rng(0), np.load("packets.npy")
# At Es/N0 = 6 dB, where no uncoded packet would arrive.
x = x / x.std() + pucg.signals.noise(rng, len(x), 1e6 / 150e3 / 4)
x = x * np.exp(2j * np.pi * 0.2 * np.arange(len(x))) + 0.5
np.round(15 * x.view(float) + 127.5).astype("u1").tofile("capture.cu8")

x = pucg.signals.noise(rng, 5000, 0.2)
d = np.convolve(x - 0.2 * x * abs(x) ** 2, [1, 0.3j])[: len(x)]
assert np.std(pucg.fit_model(x, d).predict(x) - d) < 0.01 * np.std(d)
PYTHON
pucg receive capture.cu8 --sample-rate 1e6 --symbol-rate 150e3 -o copy
cmp copy original
pucg examples examples
test -f examples/labs/lab1_equalization.grc

if [ "$route" = minimal ]; then
    grep -q '^Kernel  *numpy' said
    pucg doctor >said && exit 1
    [ "$(grep -c 'To mend it' said)" = 2 ]
    pucg demo 2>said && exit 1
    grep -q 'needs GNU Radio' said
else
    python -c 'from gnuradio import pucg; import sys, pucg as core
assert pucg.equalizer_cc and core.__file__.startswith(sys.prefix)'
    test -f "$prefix/share/gnuradio/grc/blocks/pucg_equalizer_cc.block.yml"
    pucg doctor
    pucg demo | tee said
    grep -q '^Kernel  *native' said
    test -s pucg-demo.png
    if command -v xvfb-run >/dev/null; then
        # The Qt demo runs until it is closed, so being stopped by the timeout is success.
        status=0
        xvfb-run -a timeout 12 pucg demo --gui || status=$?
        [ $status = 124 ]
    fi
fi

if [ "$route" = cmake ]; then
    cmake --build "$work/build" --target uninstall
    left=$(find "$prefix" -iname '*pucg*')
    [ -z "$left" ] || { echo "left behind: $left" && exit 1; }
fi
echo "$route: works"
