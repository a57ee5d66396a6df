"""Each radio flowgraph, unchanged, through gr-uhd and UHD or through gr-soapy and SoapyRTLSDR.

The device under the driver is a stand-in. The drivers look for devices on the network, so they run
only in a network namespace of their own, which has no way out.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage, signal

import pucg
from gnuradio import gr
from helpers import FLOWGRAPHS
from pucg.signals import noise, transmit
from screen import HERE

ISOLATED = "unshare", "--net", "--map-root-user"
CARRIER, RATES, PPM = 433.92e6, {"usrp": 1e6, "rtlsdr": 1.024e6}, {"usrp": -3, "rtlsdr": 30}
# A receiver starts on another channel, and is retuned while it runs.
RETUNE = f"""
top.start()
until(lambda: top.radio.nitems_written(0))
top.set_frequency({CARRIER})
"""
LISTEN = """
import pmt
from gnuradio import blocks
def listen(block, port):
    store = blocks.message_debug()
    top.msg_connect(block, port, store, "store")
    return lambda: [pmt.to_python(store.get_message(k)) for k in range(store.num_messages())]
"""
both_radios = pytest.mark.parametrize("radio", RATES)


def installed(pattern):
    found = [
        each for lib in ("lib*", "lib/*") for each in Path(gr.prefix()).glob(f"{lib}/{pattern}")
    ]
    return found[0] if found else pytest.skip(f"{pattern} is not installed beside GNU Radio")


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    """For each radio, the environment in which its driver finds our device and no other."""
    if not shutil.which("unshare"):
        pytest.skip("no network namespace can be made without unshare")
    if (tried := subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"no network namespace can be made: {tried.stderr.strip()}")
    installed("uhd/modules/libsoapySupport.so")
    folder, soapy = tmp_path_factory.mktemp("stand_ins"), installed("libSoapySDR.so")
    for name, needs in ("usrp", ["-I", Path(gr.prefix(), "include"), soapy]), ("rtlsdr", []):
        (folder / name).mkdir()
        options = "-std=c++17 -O1 -Wall -Wextra -Werror -shared -fPIC -pthread"
        library = folder / "usrp/stand_in.so" if needs else folder / "librtlsdr.so"
        source = HERE / "drivers" / f"{name}.cpp"
        subprocess.run(["c++", *options.split(), source, *needs, "-o", library], check=True)
    shutil.copy(installed("SoapySDR/modules*/librtlsdrSupport.so"), folder / "rtlsdr")
    return {
        name: {"SOAPY_SDR_ROOT": folder, "SOAPY_SDR_PLUGIN_PATH": folder / name} for name in RATES
    } | {"preload": folder / "librtlsdr.so"}


@pytest.fixture(scope="session")
def on_radio(stand_ins, compiled, tmp_path_factory):
    def run(name, script, air=None, overflow=(0, 0), **keywords):
        folder, radio = tmp_path_factory.mktemp(name), name.rpartition("_")[2]
        environment = stand_ins[radio] | {
            "QT_QPA_PLATFORM": "offscreen",
            "STAND_IN_CARRIER": CARRIER * (1 - 1e-6 * PPM[radio]),
            "STAND_IN_OVERFLOW": " ".join(map(str, overflow)),
            **{f"STAND_IN_{each}": folder / each for each in ("AIR", "SENT", "LOG")},
        }
        if radio == "usrp":
            keywords["device"] = "type=soapy,driver=stand_in"
        else:
            environment["LD_PRELOAD"] = stand_ins["preload"]
        if air is not None:
            heard_by(radio, air).tofile(folder / "AIR")
            keywords["frequency"] = CARRIER + 5e6
        program = sys.executable, HERE / "drive_flowgraph.py", compiled[name]
        done = subprocess.run(
            [*ISOLATED, *program, json.dumps(keywords), LISTEN + script],
            env=os.environ | {key: str(value) for key, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=100,
        )
        said = done.stdout + done.stderr
        assert done.returncode == 0 and "Traceback" not in said, said
        log = defaultdict(list)
        for event, *values in map(str.split, (folder / "LOG").read_text().splitlines()):
            log[event].append(
                json.loads(values[0] if len(values) == 1 else f"[{','.join(values)}]")
            )
        assert log["rate"][-1] == RATES[radio]
        result = json.loads(re.search(r"\[.*\]$", done.stdout)[0])
        return SimpleNamespace(result=result, log=log, said=said, sent=folder / "SENT")

    return run


def heard_by(radio, x):
    """Samples at 1 MS/s, through an echo, at the radio's rate by its own crystal."""
    x = signal.resample_poly(np.convolve(x, [1, 0, 0, 0.3j]).astype(np.complex64), 2, 1)
    times = np.arange(0, len(x) - 1, 2e6 / RATES[radio] / (1 + 1e-6 * PPM[radio]))
    x = ndimage.map_coordinates(x, [times], order=3)
    return (0.4 * x + noise(np.random.default_rng(0), len(x), 1e-3)).astype(np.complex64)


def check_report(radio, heard, summary):
    """A USRP's time tells what was lost. An RTL-SDR has none, and its driver prints an O."""
    ((_, lost),) = heard.log["overflow"]
    if radio == "usrp":
        assert re.search(rf"\b{lost} samples lost$", summary)
    else:
        assert "sO" in heard.said and ("lost" not in summary or gr.version() >= "3.10.10")


def test_every_radio_flowgraph_is_tested_here():
    names = {path.stem for path in FLOWGRAPHS if re.search("uhd_|soapy_", path.read_text())}
    assert names == {
        "packet_tx_usrp",
        "burst_tx_usrp",
        *(f"{kind}_rx_{radio}" for kind in ("packet", "burst", "stream") for radio in RATES),
    }


@pytest.fixture(scope="session")
def packets(on_radio):
    """The bytes of 15 packets, and the samples that the USRP sent for each."""
    script = """
sent = listen(top.data, "pdus")
time = pmt.dict_add(pmt.make_dict(), pmt.intern("tx_time"), pmt.cons(pmt.from_uint64(7), pmt.from_double(0.25)))
top.transmitter._post(pmt.intern("packets"), pmt.cons(time, pmt.make_u8vector(1, 0)))
top.start()
until(lambda: top.transmitter.count() > 17 and top.radio.nitems_read(0) == top.transmitter.nitems_written(0))
result = [bytes(data).hex() for _, data in sent()[:15]]
"""  # noqa: E501
    sent = on_radio("packet_tx_usrp", script)
    assert (sent.log["tuned"][-1], sent.log["gain"][-1]) == (CARRIER, 0)
    assert sent.log["timed"] == [[0, 7_250_000_000]]
    bursts = np.split(np.fromfile(sent.sent, np.complex64), sent.log["ended"])[1:16]
    assert all(0.5 < abs(burst).max() < 1 for burst in bursts)
    return sent.result, bursts


@both_radios
def test_packets_cross_from_a_usrp(on_radio, packets, radio):
    sent, bursts = packets
    air = np.concatenate([np.pad(burst, (100_000 - len(burst), 0)) for burst in bursts])
    script = f"""
heard = listen(top.receiver, "packets")
{RETUNE}
until(lambda: heard() and bytes(heard()[-1][1]).hex() == {sent[-1]!r})
until(lambda: top.packets_label == top.receiver.summary())
result = [(facts, bytes(data).hex()) for facts, data in heard()], top.packets_label
"""
    # From inside the 7th packet to past the 8th.
    heard = on_radio(f"packet_rx_{radio}", script, air, (684_000, 130_001))
    facts, data = zip(*heard.result[0], strict=True)
    numbers = [sent.index(each) for each in data]
    check_report(radio, heard, heard.result[1])
    assert heard.result[1].startswith(f"{len(numbers)} received")
    if radio == "rtlsdr":  # whose driver also drops all that it holds
        assert {0, 1, 2, 12, 13, 14} <= set(numbers) < set(range(15))
        assert numbers == sorted(set(numbers))
    else:
        assert numbers == [*range(6), *range(8, 15)]
        assert heard.result[1].startswith("13 received, 1 failed")
        (began,) = heard.log["began"]
        for number, each in zip(numbers, facts, strict=True):
            sample = (100_000 * (number + 1) - len(bursts[number])) * (1 + 1e-6 * PPM[radio])
            seconds = each["rx_time"][0] - 1_800_000_000 + each["rx_time"][1]
            assert 0 < 1e6 * seconds - began - sample < 60  # the pulse's rise comes first
            assert (each["rx_freq"], each["rx_rate"]) == (CARRIER, 250e3)
    assert 250e3 * facts[-1]["frequency"] == pytest.approx(-1e-6 * PPM[radio] * CARRIER, abs=50)


@pytest.fixture(scope="session")
def bursts(on_radio):
    script = "top.start(); until(lambda: top.radio.nitems_read(0) > 1_500_000); result = []"
    sent = on_radio("burst_tx_usrp", script)
    assert (sent.log["tuned"][-1], sent.log["gain"][-1]) == (CARRIER, 0)
    samples = np.fromfile(sent.sent, np.complex64)[14_000:1_490_000]
    assert 0.5 < abs(samples).max() < 1
    return samples


@both_radios
def test_bursts_cross_from_a_usrp(on_radio, bursts, radio):
    """37 of them, one in 40,000 samples; the overflow and all buffers end between them."""
    script = f"""
{RETUNE}
until(lambda: top.chain.count())
end = top.chain.nitems_read(0) + 1_500_000
until(lambda: top.chain.nitems_read(0) > end and top.found_label == top.chain.summary())
until(lambda: top.ser_sink.count() >= 500 * (top.chain.count() - 1))
result = top.chain.count(), top.ser_sink.errors(), top.found_label
"""
    heard = on_radio(f"burst_rx_{radio}", script, bursts, (610_000, 120_000))
    count, errors, summary = heard.result
    check_report(radio, heard, summary)
    assert errors == 0 and (count == 34 if radio == "usrp" else 20 <= count <= 34)


@both_radios
def test_a_continuous_signal_is_received_live(on_radio, radio):
    sent = pucg.random_symbols("qpsk", 400_000)
    air = 0.5 * transmit(sent, [1], 60, np.random.default_rng(0), 4)
    script = f"""
symbols = tap(top.equalizer)
{RETUNE}
until(lambda: top.equalizer.locked())
end = top.equalizer.nitems_read(0) + 1_650_000
until(lambda: top.equalizer.nitems_read(0) > end)
top.stop(), top.wait()
symbols().astype(np.complex64).tofile(os.environ["STAND_IN_LOG"] + ".cf32")
result = [getattr(top, "lost_label", "")]
"""
    heard = on_radio(f"stream_rx_{radio}", "import os" + script, air, (700_000, 100_001))
    check_report(radio, heard, heard.result[0])
    symbols = np.fromfile(heard.sent.with_name("LOG.cf32"), np.complex64)
    # Before the overflow and after it: all right, but for the turn that a blind start leaves.
    for known in sent[30_000:70_000], sent[350_000:390_000]:
        fit = signal.correlate(np.exp(1j * np.angle(symbols)), known.astype(np.complex64), "valid")
        at = np.argmax(abs(fit))
        turn = 1j ** np.round(np.angle(fit[at]) / (np.pi / 2))
        assert abs(np.angle(symbols[at : at + len(known)] / turn / known)).max() < np.pi / 4
