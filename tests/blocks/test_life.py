"""Flowgraphs that are stopped, locked, nested and given buffers of their own."""

import gc
import weakref

import numpy as np
import pmt
import pytest

from flowgraph import listen, messages_of, relock, restart, tag, wait_for
from gnuradio import blocks, digital, gr, pucg
from helpers import QPSK
from pucg.blocks import base, scheduler
from pucg.blocks.radio_tags import RadioTags, time_of
from pucg.signals import noise

pytestmark = pytest.mark.timeout(60, method="thread")
BURST = np.pad(pucg.PacketTransmitter().modulate(b"hello"), (1000, 20000))
BURST = (BURST + noise(np.random.default_rng(0), len(BURST), 1e-5)).astype(np.complex64)


class Radio(gr.sync_block):
    """Each start is 100 s after the last, and brings one packet."""

    def __init__(self, timed):
        super().__init__("radio", [], [np.complex64])
        self.timed, self.starts = timed, 0

    def start(self):
        self.starts, self.at = self.starts + 1, 0
        return True

    def work(self, inputs, outputs):
        if not self.at and self.starts in self.timed:
            self.add_item_tag(0, 0, pmt.intern("rx_time"), time_of(100 * self.starts, 0))
        piece = BURST[self.at : self.at + len(outputs[0])]
        outputs[0][: len(piece)], self.at = piece, self.at + len(piece)
        return len(piece)


either_way = pytest.mark.parametrize("again", [relock, restart])


@either_way
def test_a_packets_time_and_place_are_right_after_a_restart(again):
    top, radio, receiver = gr.top_block(), Radio(timed=(1, 2)), pucg.packet_rx_c(2, 1e6)
    top.connect(radio, receiver)
    heard = listen(top, receiver, "packets")
    top.start()
    for count in 1, 2, 3:
        wait_for(
            lambda count=count: len(heard()) == count and receiver.nitems_read(0) == len(BURST)
        )
        again(top) if count < 3 else (top.stop(), top.wait())
    first, second, third = (pmt.to_python(pmt.car(message)) for message in heard())
    assert first["start"] == second["start"] == third["start"] == pytest.approx(1012, abs=4)
    assert sum(first["rx_time"]) == pytest.approx(100 + first["start"] / 1e6, abs=1e-9)
    assert sum(second["rx_time"]) == pytest.approx(200 + second["start"] / 1e6, abs=1e-9)
    assert "rx_time" not in third  # the radio gave none, and the old one no longer holds


def test_a_late_time_is_counted_in_samples():
    radio, whole = RadioTags(), 1_800_000_000
    tags = [
        tag(0, "rx_time", time_of(whole, 0.999)),
        tag(0, "rx_rate", pmt.from_double(2e8)),
        tag(10**6, "rx_time", time_of(whole, 0.999 + (10**6 + 363) / 2e8)),
        tag(2 * 10**6, "rx_time", time_of(whole, 0.999 + (2 * 10**6 + 363) / 2e8)),
        tag(2 * 10**6, "rx_rate", pmt.from_double(1e6)),
        tag(3 * 10**6, "rx_time", time_of(whole, 1.999 + (2 * 10**6 + 363) / 2e8 + 1e-6)),
    ]
    radio.note(tags)
    assert [radio.late(each) for each in tags] == [0, 0, 363, 0, 0, 1] and radio.lost == 364


def test_a_block_lives_inside_hierarchical_blocks_that_nobody_holds():
    class Wrapper(gr.hier_block2):
        def __init__(self, inner):
            super().__init__("wrapper", gr.io_signature(1, 1, 8), gr.io_signature(1, 1, 4))
            self.connect(self, inner, self)

    top, sink, block = gr.top_block(), blocks.vector_sink_f(), pucg.soft_bits_cf("qpsk")
    top.connect(blocks.vector_source_c(np.tile(QPSK, 250)), Wrapper(Wrapper(block)), sink)
    alive = weakref.ref(block)
    del block
    gc.collect()
    assert alive()
    top.run()
    assert len(sink.data()) == 2000
    del top
    gc.collect()
    assert not alive()


@pytest.mark.parametrize("when", ["before", "after", "never"])
def test_a_users_limit_on_the_buffer_upstream_holds(when):
    top, source = gr.top_block(), blocks.vector_source_c(np.tile(QPSK, 50_000))
    block, offered = pucg.soft_bits_cf("qpsk"), []
    process = block.process
    block.process = lambda x, y: (offered.append(len(x[0])), process(x, y))[1]
    if when == "before":
        source.set_max_output_buffer(0, 1024)
    top.connect(source, block, blocks.null_sink(4))
    if when == "after":
        source.set_max_output_buffer(0, 1024)
    top.run()
    assert max(offered) >= 32768 if when == "never" else max(offered) <= 1024


@pytest.mark.parametrize(("counts", "sleeps"), [([511, 512, 1023], False), ([9000, 363], True)])
def test_only_a_trickle_into_a_roomy_buffer_is_gathered(monkeypatch, counts, sleeps):
    gathering, slept = scheduler.Gathering(), []
    monkeypatch.setattr(scheduler, "sleep", slept.append)
    for count in counts * 5:
        gathering.note(count, count)
        gathering.wait()
    assert bool(slept) == sleeps


def test_a_packet_may_start_past_what_a_long_holds(monkeypatch):
    """As on Windows and 32-bit systems, but sooner."""
    from_long = pmt.from_long

    def narrow(value):
        assert abs(value) < 512
        return from_long(value)

    monkeypatch.setattr(base, "LONG_LIMIT", 512), monkeypatch.setattr(pmt, "from_long", narrow)
    ((metadata, _),) = messages_of(pucg.packet_rx_c(), "packets", BURST)
    assert metadata["start"] == pytest.approx(1012, abs=4)


def test_a_constellation_object_of_two_dimensions_is_refused():
    pairs = digital.constellation_calcdist([1, 1j, -1, -1j], [], 1, 2).base()
    for make in pucg.soft_bits_cf, pucg.ser_sink_c, lambda c: pucg.equalizer_cc(5, c, blind=True):
        with pytest.raises(ValueError, match="dimensionality 2"):
            make(pairs)


def test_a_rate_tag_from_before_a_stock_decimator_yields_to_the_users():
    tags = [tag(0, "rx_time", time_of(5, 0)), tag(0, "rx_rate", pmt.from_double(4e6))]
    tags.append(tag(500, "rx_time", time_of(5, 500e-6)))
    receiver = pucg.packet_rx_c(2, 1e6)
    ((metadata, _),) = messages_of(receiver, "packets", BURST, tags)
    assert sum(metadata["rx_time"]) == pytest.approx(5 + metadata["start"] / 1e6, abs=1e-9)
    assert (metadata["rx_rate"], receiver.lost()) == (5e5, 0)


def test_the_ser_sink_leaves_out_what_was_on_its_way_at_a_reset():
    sent, sink = (
        pucg.random_symbols(QPSK, 9000).astype(np.complex64),
        pucg.ser_sink_c(QPSK, 0, 0, 3000),
    )
    received = sent.copy()
    received[:5000:10] *= -1
    for at in range(0, 9000, 1000):
        if at == 2000:
            assert sink.errors()
            sink.reset()
        sink.process([sent[at : at + 1000], received[at : at + 1000]], [])
    assert (sink.errors(), sink.count()) == (0, 4000)
