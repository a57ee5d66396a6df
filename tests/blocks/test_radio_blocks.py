"""Packets as PDUs, and a radio's tags through every block."""

import numpy as np
import pmt
import pytest

from flowgraph import listen, messages_of, run_block, tag, tagged, wait_for
from gnuradio import blocks, gr, pucg
from helpers import QPSK, link, rotated
from pucg.settings.constellations import nearest
from pucg.signals import PAPER_CHANNEL, noise, transmit
from radios import through_the_air

pytestmark = pytest.mark.timeout(60, method="thread")


def radio_tags(rate, at=0):
    time = pmt.make_tuple(pmt.from_uint64(1000), pmt.from_double(0.999))
    return [
        tag(at, "rx_time", time),
        tag(at, "rx_rate", pmt.from_double(rate)),
        tag(at, "rx_freq", pmt.from_double(1e8)),
    ]


def values(sink):
    return {str(each.key): (each.offset, pmt.to_python(each.value)) for each in sink.tags()}


def byte_pdu(data, metadata=pmt.PMT_NIL):
    return pmt.cons(metadata, pmt.init_u8vector(len(data), list(data)))


def test_pdus_cross_a_channel_and_bursts_are_tagged_for_a_usrp(caplog):
    rng = np.random.default_rng(0)
    sent = [b"", rng.bytes(1500), bytes(20000), b"last"]
    top, transmitter, sink = gr.top_block(), pucg.packet_tx_c("16qam"), blocks.vector_sink_c()
    top.connect(transmitter, sink)
    timed = pmt.dict_add(pmt.make_dict(), pmt.intern("tx_time"), pmt.from_double(5))
    top.start()
    for message in [
        pmt.intern("no"),
        byte_pdu(bytes(65536)),
        *map(byte_pdu, sent[:-1]),
        byte_pdu(sent[-1], timed),
    ]:
        transmitter._post(pmt.intern("packets"), message)
    lengths = [len(transmitter.core.modulate(data)) for data in sent]
    wait_for(lambda: sink.nitems_read(0) == sum(lengths))
    top.stop(), top.wait()
    starts = np.cumsum([0, *lengths])
    assert tagged(sink, "tx_sob") == tagged(sink, "packet_len") == starts[:-1].tolist()
    assert tagged(sink, "tx_eob") == (starts[1:] - 1).tolist() and tagged(sink, "tx_time") == [
        starts[-2]
    ]
    assert transmitter.refused() == 2 and "at most 65535" in caplog.text

    x = through_the_air(np.array(sink.data()), PAPER_CHANNEL, 28, rng, ppm=100, offset=0.004, dc=1)
    found = messages_of(pucg.packet_rx_c(), "packets", x, radio_tags(1e5))
    assert [bytes(data) for _, data in found] == sent
    metadata = found[2][0]
    assert metadata["start"] == pytest.approx(starts[2] + 16, abs=3)
    assert sum(metadata["rx_time"]) == pytest.approx(1000.999 + metadata["start"] / 1e5, abs=1e-9)
    assert (metadata["rx_rate"], metadata["rx_freq"]) == (5e4, 1e8)
    assert metadata["frequency"] == pytest.approx(0.004, abs=1e-4) and metadata["snr_db"] > 25
    assert metadata["clock_ppm"] == pytest.approx(100, abs=20)


def test_a_packet_leaves_while_the_stream_goes_on():
    x = np.pad(pucg.PacketTransmitter().modulate(b"now"), (0, 100))
    top, receiver, transmitter = gr.top_block(), pucg.packet_rx_c(), pucg.packet_tx_c(gap=len(x))
    top.connect(transmitter, receiver)
    heard = listen(top, receiver, "packets")
    top.start()
    transmitter._post(pmt.intern("packets"), byte_pdu(b"now"))
    wait_for(heard)
    top.stop(), top.wait()
    assert bytes(pmt.to_python(heard()[0])[1]) == b"now"


@pytest.mark.parametrize("samp_rate", [1.024e6, 750e3])
def test_the_receive_chain_takes_any_rate_and_corrects_the_tags(samp_rate):
    rng, training, payload = (
        np.random.default_rng(0),
        pucg.random_symbols(QPSK, 100, 1),
        pucg.random_symbols(QPSK, 300),
    )
    sent = np.concatenate([np.zeros(2000), training, payload, np.zeros(1)])
    x = rotated(transmit(sent, (1, 0.3j), 25, rng, samp_rate / 125e3), 2e5 / samp_rate) + 0.7
    chain = pucg.receive_chain_c(samp_rate, 125e3, QPSK, training, 300, offset=2e5)
    ((metadata, symbols),) = messages_of(chain, "bursts", x, radio_tags(samp_rate))
    assert np.array_equal(nearest(symbols, QPSK), nearest(payload, QPSK))
    assert sum(metadata["rx_time"]) == pytest.approx(1000.999 + 2000 / 125e3, abs=5e-6)
    assert (metadata["rx_rate"], metadata["rx_freq"]) == (125e3, 1e8 + 2e5)


@pytest.mark.parametrize(("sps", "ppm"), [(2, 0), (2, 3000), (4.59375, -3000)])
def test_tags_stay_on_their_symbols_as_the_clock_drifts(sps, ppm):
    sent, x = link(60000, (1, 0.3j), 25, sps=sps, ppm=ppm)
    step, marked = sps / (1 + 1e-6 * ppm), [500, 20001, 59000]
    block = pucg.equalizer_cc(21, QPSK, sent[:300], sps)
    tags = [
        *radio_tags(1e3, round(30000 * step) + 1),
        *(tag(round(k * step), "mine") for k in marked),
    ]
    sink = run_block(block, x, sorted(tags, key=lambda each: each.offset))
    assert tagged(sink, "mine") == [k + block.delay() for k in marked]
    found = values(sink)
    assert found["rx_rate"][1] == pytest.approx(1e3 / sps) and found["rx_freq"][1] == 1e8
    at, time = found["rx_time"]
    expected = 1000.999 + ((at - block.delay()) * step - round(30000 * step) - 1) / 1e3
    assert sum(time) == pytest.approx(expected, abs=0.2e-3 * sps)


def test_the_filter_passes_a_radios_tags_on_once():
    x = noise(np.random.default_rng(0), 1000)
    top, block, sink = gr.top_block(), pucg.adaptive_filter_cc(4), blocks.vector_sink_c()
    for port in 0, 1:
        top.connect(blocks.vector_source_c(x, False, 1, radio_tags(1e3, 10)), (block, port))
    top.connect(block, sink)
    top.run()
    assert tagged(sink, "rx_time") == [10] and values(sink)["rx_rate"] == (10, 1e3)
