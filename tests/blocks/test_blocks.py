"""The blocks, in real flowgraphs."""

import gc
import threading
import weakref

import numpy as np
import pmt
import pytest

from flowgraph import limit_calls, listen, tag, tagged, wait_for
from gnuradio import blocks, digital, gr, pucg
from helpers import COMPLEX_CHANNEL, QPSK, identification, mse_db, rotated, ser
from pucg.signals import fir, transmit

pytestmark = pytest.mark.timeout(60, method="thread")
TRAINING = pucg.random_symbols(QPSK, 100, seed=5)


def link(sps=1, lead=0):
    sent = np.concatenate(
        [pucg.random_symbols(QPSK, lead, 1), TRAINING, pucg.random_symbols(QPSK, 3000, 2)]
    )
    return sent, transmit(sent, COMPLEX_CHANNEL, 25, np.random.default_rng(0), sps)


def equalize(block, x, tags=(), most=100000):
    top, sink = gr.top_block(), blocks.vector_sink_c()
    top.connect(blocks.vector_source_c(x, False, 1, tags), block, sink)
    limit_calls(block, most)
    top.run()
    return sink


@pytest.mark.parametrize("sps", [1, 2, 3])
@pytest.mark.parametrize("most", [7, 100000])
def test_equalizer_ports_match_the_class(sps, most):
    _, x = link(sps)
    block = pucg.equalizer_cc(12, QPSK, TRAINING, sps, feedback_taps=2)
    sinks = [
        blocks.vector_sink_c(),
        blocks.vector_sink_c(),
        blocks.vector_sink_c(14),
        blocks.vector_sink_s(),
    ]
    top = gr.top_block()
    top.connect(blocks.vector_source_c(x), block)
    for port, sink in enumerate(sinks):
        top.connect((block, port), sink)
    limit_calls(block, most)
    top.run()
    symbols, error, taps, state = (np.array(sink.data()) for sink in sinks)
    assert np.array_equal(
        symbols, pucg.Equalizer(12, QPSK, TRAINING, sps, feedback_taps=2).process(x)
    )
    delay = block.delay()
    np.testing.assert_allclose((symbols + error)[delay:][:100], TRAINING, atol=1e-5)
    np.testing.assert_allclose(taps[-14:], block.taps(), atol=0.03)
    assert state.tolist() == [0] * delay + [1] * 100 + [2] * (3000 - delay)
    assert block.locked() and block.evm() < 0.1 and block.kernel().startswith("native")


@pytest.mark.parametrize(("sps", "shift"), [(1, 0), (2, 0), (2, 1)])
@pytest.mark.parametrize("most", [5, 100000])
def test_tags_start_the_training_and_follow_their_symbols(sps, shift, most):
    sent, x = link(sps, lead=300)
    block = pucg.equalizer_cc(16, QPSK, TRAINING, sps, training_tag="go")
    x = np.append(np.zeros(shift), rotated(x, 0.002))
    sink = equalize(block, x, [tag(300 * sps + shift, "go"), tag(1000 * sps + shift, "mine")], most)
    assert ser(block.core, np.array(sink.data()), sent, 400) == 0
    assert tagged(sink, "payload") == [400 + block.delay()]
    assert tagged(sink, "mine") == [1000 + block.delay()]
    assert len(tagged(sink, "lock")) == 1


@pytest.mark.parametrize("false_start", [20, 250])
def test_two_tags_inside_one_symbol_then_a_valid_one(false_start):
    sent, x = link(2, lead=300)
    block = pucg.equalizer_cc(16, QPSK, TRAINING, 2, training_tag="go")
    sink = equalize(block, x, [tag(at, "go") for at in (2 * false_start, 2 * false_start + 1, 600)])
    assert ser(block.core, np.array(sink.data()), sent, 400) == 0


@pytest.mark.parametrize("sps", [1, 2])
def test_a_tag_on_the_last_sample_of_a_buffer(sps):
    ends = []

    class Watched(pucg.equalizer_cc):
        def process(self, inputs, outputs):
            ends.append(self.nitems_read(0) + len(inputs[0]) - 1)
            return super().process(inputs, outputs)

    sent, x = link(sps, lead=255)
    block = Watched(16, QPSK, TRAINING, sps, training_tag="go")
    sink = equalize(block, np.append(np.zeros(sps - 1), x), [tag(256 * sps - 1, "go")], most=64)
    assert 256 * sps - 1 in ends
    assert ser(block.core, np.array(sink.data()), sent, 355) == 0


def test_a_missing_training_tag_is_reported(caplog):
    equalize(pucg.equalizer_cc(16, QPSK, TRAINING, training_tag="go"), link()[1], [tag(0, "Go")])
    assert "no training tag 'go' has arrived" in caplog.text


def test_a_gnu_radio_constellation_object():
    constellation = digital.constellation_16qam().base()
    sent = pucg.random_symbols(constellation, 3000)
    block = pucg.equalizer_cc(15, constellation, sent[:200])
    sink = equalize(block, transmit(sent, COMPLEX_CHANNEL, 30, np.random.default_rng(0)))
    assert ser(block.core, np.array(sink.data()), sent, 200) == 0


@pytest.mark.parametrize("real", [True, False])
def test_adaptive_filter_outputs_and_guard_tags(real):
    x, d = identification(5000, real)
    x[2000] = np.nan
    source, sink, make = (
        (blocks.vector_source_f, blocks.vector_sink_f, pucg.adaptive_filter_ff)
        if real
        else (blocks.vector_source_c, blocks.vector_sink_c, pucg.adaptive_filter_cc)
    )
    top, block, sinks = gr.top_block(), make(16), [sink(), sink(), sink(16)]
    top.connect(source(x), block)
    top.connect(source(d, False, 1, [tag(77, "mine")]), (block, 1))
    for port, each in enumerate(sinks):
        top.connect((block, port), each)
    top.run()
    y, e, taps = (np.array(each.data()) for each in sinks)
    np.testing.assert_allclose(y + e, d, atol=1e-5)
    assert y[-1] == pytest.approx(fir(taps[-16:], x[-16:])[-1], abs=1e-5) and mse_db(e[3000:]) < -39
    (at,) = tagged(sinks[1], "guard")
    assert 2000 <= at < 2032 and block.interventions()["invalid"] == 1
    assert tagged(sinks[1], "mine") == [77]


def test_control_messages(caplog):
    top, block = gr.top_block(), pucg.equalizer_cc(4, QPSK, TRAINING, algorithm="cg:mmax=2")
    top.connect(
        blocks.vector_source_c(TRAINING, True), blocks.throttle(8, 1e6), block, blocks.null_sink(8)
    )
    status = listen(top, block, "status")

    def send(message, condition):
        block._post(pmt.intern("control"), message)
        wait_for(condition)

    def pair(name, value):
        return pmt.cons(pmt.intern(name), pmt.to_pmt(value))

    def heard(key):
        return sum(pmt.to_python(pmt.car(message)) == key for message in status())

    top.start()
    try:
        wait_for(lambda: heard("payload") == 1)
        send(pmt.intern("retrain"), lambda: heard("payload") == 2)
        send(pair("m", 3), lambda: block.core.algorithm.selection.m == 3)
        send(
            pmt.to_pmt({"forgetting": 0.99, "algorithm": "rls"}),
            lambda: block.core.algorithm == pucg.RLS(None, 0.99),
        )
        send(pmt.intern("freeze"), lambda: block.core.frozen)
        send(
            pair("taps", np.array([1, 2j, 3, 4], np.complex64)),
            lambda: np.allclose(block.taps(), [1, 2j, 3, 4]),
        )
        for count, bad in enumerate(
            [pair("forgetting", 7.0), pmt.intern("melt"), pmt.from_long(3)], 1
        ):
            send(bad, lambda count=count: heard("warning") == count)
        for count, bad in enumerate(
            [{"forgetting": 7.0}, {"taps": np.ones(3)}, {"m": 2}, {"melt": 1}], 4
        ):
            send(
                pmt.to_pmt({"reset": True, "resume": True, "algorithm": "eds"} | bad),
                lambda count=count: heard("warning") == count,
            )
        assert block.core.frozen and block.core.algorithm == pucg.RLS(None, 0.99)
        assert np.allclose(block.taps(), [1, 2j, 3, 4]) and "unknown command 'melt'" in caplog.text
        send(pmt.intern("reset"), lambda: not block.taps().any())
        send(pair("freeze", False), lambda: not block.core.frozen)
    finally:
        top.stop()
        top.wait()


def test_an_error_ends_the_flowgraph_with_its_message(caplog):
    class Broken(pucg.Selection):
        def select(self, values, step):
            return [0] if step < 3 else [99]

    top, source = gr.top_block(), blocks.vector_source_c(TRAINING, True)
    block = pucg.equalizer_cc(4, QPSK, TRAINING, algorithm=pucg.CG(Broken(1)))
    top.connect(source, block, blocks.null_sink(8))
    top.connect(source, blocks.null_sink(8))
    top.run()
    assert isinstance(block.error, ValueError) and "Broken.select must return" in caplog.text


def test_a_block_lives_as_long_as_its_flowgraph_and_no_longer():
    top, sink = gr.top_block(), blocks.vector_sink_c()
    block = pucg.equalizer_cc(12, QPSK, TRAINING)
    top.connect(blocks.vector_source_c(link()[1]), block, sink)
    core = weakref.ref(block.core)
    del block
    gc.collect()
    top.run()
    assert len(sink.data()) == 3100
    del top
    gc.collect()
    assert core() is None


def test_ser_sink_getters_and_messages():
    sent = pucg.random_symbols(QPSK, 20000)
    received = np.roll(sent, 37)
    received[1037::100] *= -1
    top, sink = gr.top_block(), pucg.ser_sink_c(QPSK, skip=500)
    top.connect(blocks.vector_source_c(sent), sink)
    top.connect(blocks.vector_source_c(received), (sink, 1))
    stats, pairs = listen(top, sink, "stats"), listen(top, sink, "ser")
    top.run()
    assert (sink.errors(), sink.count(), sink.delay(), sink.status()) == (190, 19463, 37, "aligned")
    assert sink.interval()[0] < sink.ser() < sink.interval()[1]
    assert sink.evm() == pytest.approx(2 * sink.ser() ** 0.5)
    metadata, values = pmt.to_python(stats()[-1])
    assert metadata["ser"] == metadata["errors"] / metadata["count"] == pytest.approx(values[0])
    key, value = pmt.to_python(pairs()[-1])
    assert key == "ser" and value == pytest.approx(sink.ser(), rel=0.2)


def test_burst_block_sends_every_burst():
    payload = pucg.random_symbols(QPSK, 200)
    x = rotated(np.tile(np.concatenate([np.zeros(1000), TRAINING, payload]), 3), 0.005)
    top, block = gr.top_block(), pucg.burst_receiver_c(11, QPSK, TRAINING, 200)
    top.connect(blocks.vector_source_c(x), block)
    bursts = listen(top, block, "bursts")
    top.run()
    found = [pmt.to_python(message) for message in bursts()]
    assert [metadata["start"] for metadata, _ in found] == [1000, 2300, 3600]
    for metadata, symbols in found:
        assert metadata["frequency"] == pytest.approx(0.005, abs=1e-5) and metadata["evm"] < 0.01
        np.testing.assert_allclose(symbols, payload, atol=0.02)


def test_a_block_keeps_one_thread_state_while_it_runs_and_then_frees_it():
    local, seen = threading.local(), []

    class Watched(pucg.adaptive_filter_ff):
        def process(self, inputs, outputs):
            seen.append(weakref.ref(vars(local).setdefault("mark", threading.Event())))
            assert seen[0]() is local.mark
            return super().process(inputs, outputs)

    top, block = gr.top_block(), Watched(4)
    source = blocks.vector_source_f(np.ones(200_000))
    top.connect(source, block, blocks.null_sink(4))
    top.connect(source, (block, 1))
    top.run()
    assert block.error is None and len(seen) > 2 and seen[0]() is None
