"""GNU Radio's installed examples, with our equalizer in place of their own blocks."""

from pathlib import Path

import pytest
import yaml

from gnuradio import gr
from pucg.blocks.companion import compile_flowgraphs
from screen import drive

EXAMPLES = Path(gr.prefix(), "share/gnuradio/examples/digital")


def installed(name):
    return yaml.safe_load((EXAMPLES / f"{name}.grc").read_text())


def named(flowgraph, name):
    return next(block for block in flowgraph["blocks"] if block["name"] == name)


def compiled_in(folder, *flowgraphs):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{each['options']['parameters']['id']}.grc" for each in flowgraphs]
    for path, flowgraph in zip(paths, flowgraphs, strict=True):
        path.write_text(yaml.safe_dump(flowgraph))
    return compile_flowgraphs(paths, folder)[-1]


def test_le_vs_dfe(tmp_path):
    swapped = installed("equalizers/le_vs_dfe")
    for name in "digital_linear_equalizer_0", "digital_decision_feedback_equalizer_0":
        block = named(swapped, name)
        old = block["parameters"]
        block["id"], block["parameters"] = (
            "pucg_equalizer_cc",
            {
                "num_taps": old.get("num_taps") or old["num_taps_fwd"],
                "feedback_taps": old.get("num_taps_rev", "0"),
                "sps": old["sps"],
                "constellation": "cons",
                "training": old["training_sequence"],
                "training_tag": old["training_start_tag"],
            },
        )
    # The example's own meters, from its second frame on. Its data are otherwise new in each run.
    script = """
meters = [tap(each, kind="f") for each in (top.digital_meas_evm_cc_0, top.digital_meas_evm_cc_0_0)]
top.set_data([0] * 4 + list(np.random.default_rng(0).bytes(100)))
top.set_samp_rate(1e5)
top.start()
until(lambda: min(len(meter()) for meter in meters) >= 4096)
result = [10 * np.log10(np.mean(np.square(meter()[700:4096] / 100))) for meter in meters]
"""
    stock = drive(compiled_in(tmp_path / "stock", installed("equalizers/le_vs_dfe")), script)
    ours = drive(compiled_in(tmp_path / "ours", swapped), script)
    assert stock[1] < -24
    assert ours[0] <= stock[0] and ours[1] <= stock[1]


@pytest.fixture
def loopbacks(tmp_path_factory):
    """The stock program and ours, in which one block replaces the gain and the clock recovery."""
    swapped, gain = installed("packet/packet_rx"), "blocks_multiply_by_tag_value_cc_0"
    swapped["blocks"].remove(named(swapped, gain))
    clock = named(swapped, "digital_pfb_clock_sync_xxx_0")
    clock["id"], clock["parameters"] = (
        "pucg_equalizer_cc",
        {
            "sps": "sps",
            "constellation": "list({*hdr_const.points(), *pld_const.points()})",
            "training": "pucg.BitMapping(hdr_const).symbols("
            "[byte >> 7 - bit & 1 for byte in preamble for bit in range(8)])",
            "training_tag": "time_est",
        },
    )
    swapped["connections"] = [
        [source, port, clock["name"] if sink == gain else sink, sink_port]
        for source, port, sink, sink_port in swapped["connections"]
        if source != gain
    ]
    programs = []
    for receiver in installed("packet/packet_rx"), swapped:
        folder = tmp_path_factory.mktemp("loopback")
        compiled_in(folder, installed("packet/packet_tx"), receiver)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GRC_BLOCKS_PATH", str(folder))
            programs.append(compiled_in(folder, installed("packet/packet_loopback_hier")))
    return programs


def test_packet_loopback_hier(loopbacks):
    # The last packets only push the first 50 through the receiver's buffers.
    script = """
import pmt
from gnuradio import blocks
sent, received = blocks.message_debug(), blocks.message_debug()
top.msg_connect(top.pdu_random_pdu_0, "pdus", sent, "store")
top.msg_connect(top.packet_rx_0, "pkt out", received, "store")
top.blocks_message_strobe_0.set_period(20)
def packets(store):
    return [str(pmt.cdr(store.get_message(k))) for k in range(store.num_messages())]
top.start()
until(lambda: sent.num_messages() > 100)
result = len(set(packets(sent)[:50]) & set(packets(received)))
"""
    stock, ours = (drive(program, script) for program in loopbacks)
    assert ours >= stock > 45
