"""Every example flowgraph opens in GRC and compiles, and all but the hardware ones run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import interpolate, signal

from gnuradio import gr
from helpers import FLOWGRAPHS, RECORDINGS, ROOT, needs_recordings, rotated
from pucg.blocks.companion import compile_flowgraphs
from pucg.settings.constellations import power
from pucg.signals import PAPER_SYSTEM, noise
from screen import HERE, drive, python_on_screen


def edited(name, folder, edit):
    """Compile a copy of a flowgraph after `edit` has changed its blocks, given by name."""
    flowgraph = yaml.safe_load((ROOT / "apps" / f"{name}.grc").read_text())
    edit({block["name"]: block for block in flowgraph["blocks"]}, flowgraph)
    (folder / f"{name}.grc").write_text(yaml.safe_dump(flowgraph))
    return compile_flowgraphs([folder / f"{name}.grc"], folder)[0]


def test_flowgraphs_open_in_grc_whole_and_readable(private_settings):
    faults = python_on_screen(
        HERE / "canvas.py",
        *FLOWGRAPHS,
        GRC_BLOCKS_PATH=str(ROOT / "grc"),
        HOME=str(private_settings),
    )
    assert faults == {str(path): [] for path in FLOWGRAPHS}


def test_headless_demo_reaches_the_mmse_error_rate(compiled):
    done = subprocess.run(
        [sys.executable, compiled["equalizer_demo"]], capture_output=True, text=True, timeout=60
    )
    assert done.stderr == ""  # which it is not on the NumPy path
    assert 2.3e-3 < float(re.search(r"^SER (\S+)", done.stdout, re.M)[1]) < 3.5e-3


def test_qt_demo_follows_its_slider(compiled):
    script = """
top.start()
top.set_snr_db(10)
until(lambda: top.ser_sink.count() > 300_000 and "errors in" in top.ser_text_label)
noisy = top.ser_sink.ser()
top.set_snr_db(17)
until(lambda: top.equalizer.evm() < 0.17)
top.set_snr_db(17.5)
until(lambda: top.ser_sink.count() > 100_000)
result = noisy, top.ser_sink.errors()
"""
    noisy, errors_when_clean = drive(compiled["equalizer_demo_qt"], script)
    assert 2e-3 < noisy < 3.5e-3 and errors_when_clean == 0


def test_tap_count_follows_a_variable_with_the_taps_port_connected(tmp_path):
    program = edited(
        "equalizer_demo_qt",
        tmp_path,
        lambda blocks, _: blocks["num_taps"]["parameters"].update(value="21"),
    )
    script = """
taps = tap(top.equalizer, 2, vlen=21)
top.start()
top.set_num_taps(40)
until(lambda: top.ser_sink.count() > 20_000)
top.stop(), top.wait()
result = top.ser_sink.ser(), float(np.abs(taps()[-21:] - top.equalizer.taps()).max())
"""
    ser, difference = drive(program, script)
    assert ser < 1e-3 and difference < 0.05


def test_sliders_may_share_the_names_of_algorithm_fields(tmp_path):
    def add_variables(blocks, flowgraph):
        for name, value in ("forgetting", "0.99"), ("eta", "0.6"), ("step", "0.5"):
            blocks["algorithm"]["parameters"][name] = name
            flowgraph["blocks"].append(
                blocks["samp_rate"] | {"name": name, "parameters": {"value": value}}
            )

    script = (
        "top.start(); top.set_forgetting(0.95); result = top.estimator.core.algorithm.forgetting"
    )
    assert drive(edited("system_identification", tmp_path, add_variables), script) == 0.95


def test_system_identification_finds_the_taps(compiled):
    script = """
top.start()
top.set_m(12)
until(lambda: top.estimator.nitems_written(0) > 48000)
result = top.estimator.taps().tolist(), top.estimator.core.algorithm.label
"""
    taps, label = drive(compiled["system_identification"], script)
    np.testing.assert_allclose(taps, PAPER_SYSTEM, atol=0.02)
    assert label == "MMax CG, M=12"


def test_canceller_uncovers_the_tone(compiled):
    script = """
cleaned, wanted = tap(top.canceller, 1), tap(top.wanted)
top.start()
until(lambda: top.canceller.nitems_written(0) > 100_000)
result = float(np.mean(np.abs(cleaned()[5000:50000] - wanted()[5000:50000]) ** 2))
"""
    assert drive(compiled["interference_canceller"], script) < 3e-4  # the interference is 1.06


@needs_recordings
def test_satellite_is_equalized_blindly(compiled):
    script = """
symbols = tap(top.equalizer)
top.start()
until(lambda: top.equalizer.nitems_written(0) > 19000)
result = symbols().real.tolist(), symbols().imag.tolist()
"""
    parts = drive(compiled["satellite_bpsk"], script, path=str(RECORDINGS / "satellite_bpsk.wav"))
    symbols = [1, 1j] @ np.array(parts)
    truth = np.fromfile(RECORDINGS / "satellite_bpsk.symbols.cf32", np.complex64).real[-1200:]
    matches = np.abs(np.correlate(np.sign(symbols.real), truth))
    frame = symbols[matches.argmax() :][: len(truth)]
    assert matches.max() == len(truth) and power(frame - np.sign(frame.real)) < 0.16**2


def through_rtl_sdr(x, ppm, rng):
    """Tuned 200 kHz below a 433.92 MHz carrier, at 1 MS/s, with one crystal for both."""
    fine = signal.resample_poly(x, 4, 1)
    instants = np.arange(0, len(fine) - 1, 4 / (1 + 1e-6 * ppm))
    x = interpolate.CubicSpline(np.arange(len(fine)), fine)(instants)
    x = 0.4 * rotated(x, (200e3 - 433.92 * ppm) / 1e6) + noise(rng, len(x), 1e-3)
    skew = np.radians(4)
    x = x.real + 1.1j * (x.imag * np.cos(skew) + x.real * np.sin(skew)) + (0.1 - 0.06j)
    codes = np.clip(np.round(x.view(float) * 127.5 + 127.5), 0, 255)
    return ((codes - 127.5) / 127.5).view(complex).astype(np.complex64)


@pytest.mark.parametrize("ppm", [30, -30])
def test_transmitter_is_decoded_through_a_simulated_rtl_sdr(compiled, tmp_path, ppm):
    def replace_radio(blocks, _):
        blocks["radio"].update(id="blocks_null_sink", parameters={"type": "complex"})

    script = f"""
from gnuradio import blocks
top.connect(top.pulses, blocks.head(8, 790_000), blocks.file_sink(8, {str(tmp_path / "sent")!r}))
top.run()
result = top.gain
"""
    assert drive(edited("burst_tx_usrp", tmp_path, replace_radio), script) == 0
    sent = np.fromfile(tmp_path / "sent", np.complex64)[:790_000]
    assert np.abs(sent).max() < 1 and power(sent) > 0
    through_rtl_sdr(sent, ppm, np.random.default_rng(0)).tofile(tmp_path / "capture.cf32")
    script = """
top.start()
until(lambda: top.ser_sink.count() >= 20 * 500)
result = top.chain.count(), top.ser_sink.errors(), top.chain.last().frequency
"""
    count, errors, frequency = drive(
        compiled["burst_rx_file"], script, path=str(tmp_path / "capture.cf32")
    )
    assert (count, errors) == (20, 0)
    assert frequency * 250e3 == pytest.approx(-433.92 * ppm, abs=100)


@pytest.mark.parametrize(
    "name",
    [f"{kind}_{end}" for kind in ("burst", "packet") for end in ("tx_usrp", "rx_usrp", "rx_rtlsdr")]
    + ["stream_rx_usrp", "stream_rx_rtlsdr"],
)
def test_hardware_flowgraphs_agree_with_the_radio_blocks(compiled, name):
    """They are only read here; tests/drivers starts them."""
    blocks = {
        b["name"]: b for b in yaml.safe_load((ROOT / "apps" / f"{name}.grc").read_text())["blocks"]
    }
    radio = blocks["radio"]
    definition = Path(gr.prefix(), "share/gnuradio/grc/blocks", f"{radio['id']}.block.yml")
    fields = {field["id"]: field for field in yaml.safe_load(definition.read_text())["parameters"]}
    for key, value in radio["parameters"].items():
        if fields[key]["dtype"] == "enum":
            assert value in map(str, fields[key]["options"])
    source = compiled[name].read_text()
    compile(source, name, "exec")
    assert ("set_normalized_gain(gain, 0)" in source) == ("usrp" in name)
    if "rtlsdr" in name:  # older drivers take only their listed rates
        assert float(blocks["samp_rate"]["parameters"]["value"]) == 1.024e6
    if "burst_rx" in name:
        replay = yaml.safe_load((ROOT / "apps/burst_rx_file.grc").read_text())["blocks"]
        for block in replay:
            if block["name"] in ("chain", "training", "payload", "symbol_rate"):
                assert blocks[block["name"]]["parameters"] == block["parameters"]


def test_ser_messages_show_in_qt_sinks(compiled):
    script = """
import sip
from gnuradio import qtgui
from PyQt5 import Qt
box = qtgui.edit_box_msg(qtgui.DOUBLE, "", "SER", True, True, "ser", None)
plot = qtgui.time_sink_f(1, 1, "SER", 0, None)
top.msg_connect(top.ser_sink, "ser", box, "val")
top.msg_connect(top.ser_sink, "stats", plot, "in")
field = sip.wrapinstance(box.qwidget(), Qt.QWidget).findChildren(Qt.QLineEdit)[-1]
top.start()
top.set_snr_db(9)
until(lambda: top.ser_sink.count() > 200_000)
result = float(field.text())
"""
    assert drive(compiled["equalizer_demo_qt"], script) == pytest.approx(8e-3, rel=0.25)


def test_freshly_placed_blocks_work_and_give_the_default_algorithm(tmp_path):
    def block(name, kind, **parameters):
        states = {"coordinate": [0, 0], "rotation": 0, "state": "enabled"}
        return {"name": name, "id": kind, "parameters": parameters, "states": states}

    def replace_all(_, flowgraph):
        flowgraph["blocks"] = [
            block("source", "blocks_vector_source_x", vector="pucg.random_symbols('qpsk', 3000)"),
            block("algorithm", "variable_pucg_algorithm"),
            block("equalizer", "pucg_equalizer_cc", show_state="True"),
            block("state", "blocks_vector_sink_x", type="short"),
            block("errors", "pucg_ser_sink_c"),
            block("canceller", "pucg_adaptive_filter_xx", show_e="False"),
            block("estimate", "blocks_null_sink"),
            block("receiver", "pucg_burst_receiver_c"),
            block("chain", "pucg_receive_chain_c"),
        ]
        wires = "equalizer:0 errors:0 canceller:0 canceller:1 receiver:0 chain:0"
        flowgraph["connections"] = [
            *(["source", "0", *wire.split(":")] for wire in wires.split()),
            ["equalizer", "0", "errors", "1"],
            ["equalizer", "3", "state", "0"],
            ["canceller", "0", "estimate", "0"],
        ]

    script = """
top.start()
until(lambda: top.errors.count() > 9000 and top.receiver.count())
top.stop(), top.wait()
used = top.algorithm, top.equalizer.core.algorithm, top.canceller.core.algorithm
result = [each.label for each in used], top.state.data()[-1], top.errors.ser() < 0.01
"""
    assert drive(edited("equalizer_demo_qt", tmp_path, replace_all), script) == [
        ["ExactCG"] * 3,
        2,
        True,
    ]


def test_the_fading_flowgraph_is_ahead_of_the_stock_equalizer(compiled):
    script = """
top.start()
until(lambda: top.stock_errors.count() > 100_000)
result = top.our_errors.ser(), top.stock_errors.ser(), top.equalizer.clock_ppm()
"""
    ours, stock, ppm = drive(compiled["fading_and_clock"], script)
    assert ours < 2e-3 and stock > 0.3 and ppm == pytest.approx(50, abs=40)
    ours, stock, _ = drive(compiled["fading_and_clock"], script, ppm=0)
    assert 20 * ours < stock < 0.15


def test_two_antennas_cancel_the_jammer(compiled):
    script = """
work("Jammer over the signal (dB)", 20)
top.start()
until(lambda: top.two_errors.count() > 50_000)
result = [top.two_errors.errors(), top.one.locked(), top.two.locked()]
work("Jammer over the signal (dB)", -20)
until(lambda: top.one_errors.count() > 20_000)
result += [top.one_errors.errors()]
"""
    assert drive(compiled["two_antennas"], script) == [0, False, True, 0]


def test_the_packet_link_delivers(compiled):
    script = """
top.start()
until(lambda: top.receiver.count() >= 20)
result = top.receiver.failed(), len(top.receiver.last().data), top.receiver.last().frequency
"""
    assert drive(compiled["packet_link"], script) == [0, 500, pytest.approx(0.006, abs=2e-4)]


@pytest.mark.parametrize("name", ["satellite_bpsk", "burst_rx_file", "lab6_packets"])
def test_a_missing_file_gets_one_line(compiled, tmp_path, name):
    command = [sys.executable, compiled[name]]
    offscreen = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    done = subprocess.run(
        command, cwd=tmp_path, env=offscreen, capture_output=True, text=True, timeout=60
    )
    assert done.returncode and "Traceback" not in done.stderr
    assert re.search(r"^There is no file \S+ Set `path` to", done.stderr, re.M)
