"""The equalizer's fields in GRC, and the coded downlink."""

import pytest
import yaml

from helpers import ROOT
from pucg.blocks.companion import compile_flowgraphs, load_flowgraph
from screen import drive


def test_the_downlink_gives_frames_and_recovers_from_an_outage(compiled):
    script = """
top.start()
until(lambda: top.frames.good >= 60)
result = [top.frames.lost, number("Measured Es/N0 (dB)")]
work("Es/N0 (dB)", 0), work("Carrier offset (Hz)", -4000)
outage = top.equalizer.nitems_written(0) + 40 * 2080
until(lambda: top.equalizer.nitems_written(0) > outage)
work("Es/N0 (dB)", 6)
before = top.frames.good
until(lambda: top.frames.good >= before + 40)
result += [top.frames.lost, 72000 * top.equalizer.frequency(), label("Frames")]
"""
    lost, snr_db, lost_later, offset, text = drive(compiled["ccsds_oqpsk"], script)
    # The echo costs about half a dB, and the label is one reading at a chance moment.
    assert lost <= 2 and snr_db == pytest.approx(5.5, abs=1)
    assert lost_later > 10 and offset == pytest.approx(-4000, abs=30) and " good, " in text


FIELDS = {
    "placed": {},
    "named": {"constellation": '"pi4qpsk"', "blind": "True"},
    "word": {"framing": "word", "sync_word": "00E1", "frame_length": "100"},
    "number": {"framing": "word", "sync_word": "0x1234", "constellation": '"16apsk:2/3"'},
    "pilots": {"framing": "symbols", "frame": "[1j, float('nan'), float('nan')]"},
    "pam": {"type": "float", "constellation": "[-3, -1, 1, 3]", "blind": "True"},
}


def test_each_way_to_fill_in_the_block(tmp_path):
    def block(name, kind, **parameters):
        states = {"coordinate": [0, 0], "rotation": 0, "state": "enabled"}
        return {"name": name, "id": kind, "parameters": parameters, "states": states}

    flowgraph = yaml.safe_load((ROOT / "apps/equalizer_demo.grc").read_text())
    flowgraph["blocks"], flowgraph["connections"] = [], []
    for name, fields in FIELDS.items():
        item = fields.get("type", "complex")
        flowgraph["blocks"] += [
            block(f"{name}_in", "blocks_null_source", type=item),
            block(name, "pucg_equalizer_cc", **fields),
            block(f"{name}_out", "blocks_null_sink", type=item),
        ]
        flowgraph["connections"] += [
            [f"{name}_in", "0", name, "0"],
            [name, "0", f"{name}_out", "0"],
        ]
    (path := tmp_path / "equalizer_demo.grc").write_text(yaml.safe_dump(flowgraph))
    top = load_flowgraph(compile_flowgraphs([path], tmp_path)[0])()
    assert len(top.placed.core.training) == 200 and top.placed.core.frame is None
    assert top.named.core.state.name == top.word.core.state.name == "BLIND"
    assert len(top.word.core.frame) == 100
    assert (top.word.core.frame[:8].real > 0).tolist() == [0, 0, 0, 0, 1, 1, 0, 0]
    assert top.number.core.frame[:4] == pytest.approx(top.number.core.constellation[1:5])
    assert top.pilots.core.frame[0] == 1j
    assert top.pam.name() == "equalizer_ff"
