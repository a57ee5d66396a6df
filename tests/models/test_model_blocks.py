"""The blocks of nonlinear models, and the predistorter's two streams."""

import numpy as np
import pmt
import pytest

from amplifiers import aclr_db, noisy, rapp, with_memory
from flowgraph import listen, run_block, tag, tagged, wait_for
from gnuradio import blocks, gr, pdu, pucg
from helpers import mse_db
from pucg.filters.models.loop import KEPT, PredistortionLoop
from screen import drive

X = pucg.multicarrier(40000)


def test_a_saved_model_simulates_an_amplifier_and_tags_keep_their_samples(tmp_path):
    (model := pucg.fit_model(X[:8995], rapp(X)[5:9000], 8)).save(tmp_path / "model.json")
    block = pucg.adaptive_model_cc(str(tmp_path / "model.json"), simulates=True)
    sink, delay = run_block(block, X, [tag(100, "mark")]), block.core.delay
    np.testing.assert_allclose(sink.data()[delay:], model.predict(X)[:-delay], atol=1e-6)
    assert tagged(sink, "mark") == [100 + delay]


def test_with_no_model_the_block_chooses_one():
    block = pucg.adaptive_model_cc()
    e = run_block(block, [X, noisy(np.roll(with_memory(X), 40), 50)], port=1).data()
    assert mse_db(np.array(e[20000:])) < mse_db(X) - 49 and len(block.model().terms) < 8
    with pytest.raises(ValueError, match="needs a model"):
        pucg.adaptive_model_cc(simulates=True)


def test_the_loop_finds_feedback_that_started_early_or_loses_samples():
    early, lag = 200_000, 9000
    loop, x = PredistortionLoop(pucg.Predistorter(12, 1.0)), pucg.multicarrier(140_000)
    loop.take_feedback(np.zeros(early, np.complex64), ready=False)
    sent, reports = np.zeros(lag, np.complex64), []
    for index, piece in enumerate(np.split(x, 28)):
        sent = np.r_[sent, loop.send(piece)[0]]
        heard = noisy(0.1j * rapp(sent[-lag - 5000 : -lag]), 45, index).astype(np.complex64)
        if index not in range(10, 15) and (
            capture := loop.take_feedback(heard, index not in range(9, 16))
        ):
            reports.append(loop.update(capture, *loop.snapshot()))
    assert all(report is None or report for report in reports) and reports[-1]
    assert aclr_db(rapp(sent[-20000:])) < -58


def test_with_no_feedback_the_drive_flows_within_the_peak_and_that_is_reported():
    top, block, sink = gr.top_block(), pucg.predistorter_cc(peak=0.8), blocks.vector_sink_c()
    x = np.tile(X, KEPT // len(X) + 2)
    top.connect(blocks.vector_source_c(x, False, 1, [tag(7, "mark")]), block, sink)
    top.connect(pdu.pdu_to_tagged_stream(gr.types.complex_t, "never"), (block, 1))
    heard = listen(top, block, "status")
    top.start()
    wait_for(lambda: heard() and sink.nitems_read(0) == len(x))
    top.stop(), top.wait()
    np.testing.assert_allclose(
        sink.data()[64:], (x / np.maximum(1, np.abs(x) / 0.8))[:-64], atol=1e-6
    )
    assert [pmt.to_python(pmt.car(each)) for each in heard()] == ["missing"]
    assert tagged(sink, "mark") == [71]


def test_the_predistortion_example(compiled):
    script = """
top.start()
until(lambda: "ACLR" in label("With") and number("With") < -55)
result = number("Without"), label("Predistorter")
"""
    before, verdict = drive(compiled["predistortion"], script)
    assert before == pytest.approx(-33.2, abs=1.5) and "feedback is" not in verdict


def test_the_full_duplex_example(compiled):
    script = """
linear, cleaned = tap(top.linear, 1), tap(top.canceller, 1)
top.start()
until(lambda: min(top.linear.nitems_written(1), top.canceller.nitems_written(1)) > 200_000)
result = [float(np.var(each()[50_000:150_000])) for each in (linear, cleaned)]
"""
    linear, cleaned = drive(compiled["full_duplex"], script)
    assert linear > 100 * cleaned and cleaned == pytest.approx(3e-4**2 + 2e-4**2, rel=0.2)
