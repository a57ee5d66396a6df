"""Each row of each handout's table of expected results is run and checked."""

import re

import pytest

from helpers import ROOT
from screen import drive


def expected_results(lab):
    handout = (ROOT / "apps" / "labs" / f"{lab}.md").read_text()
    rows = re.findall(r"^\|(.*)\|$", handout.split("## Expected results")[1], re.MULTILINE)
    assert len(rows) > 2
    return [[cell.strip() for cell in row.split("|")] for row in rows[2:]]


@pytest.mark.parametrize("row", expected_results("lab1_equalization"), ids=" ".join)
def test_lab_1(compiled, row):
    taps, delay, training, adapting, theory, lowest, highest = row
    script = """
top.start()
until(lambda: top.ser_sink.count() > 300_000)
result = top.ser_sink.ser(), top.mmse.ser
"""
    measured, predicted = drive(
        compiled["lab1_equalization"],
        script,
        num_taps=int(taps),
        delay=int(delay),
        training_length=int(training),
        keep_adapting=int(adapting),
    )
    assert predicted == pytest.approx(float(theory), rel=0.05)
    assert float(lowest) < measured < float(highest)


def test_lab_2(compiled):
    rows = expected_results("lab2_identification")
    settings = [(rule.lower(), int(m), 0.8 * (kind == "coloured")) for rule, m, kind, _, _ in rows]
    script = f"""
levels, result = tap(top.error_decibels, kind="f"), []
top.start()
for rule, m, pole in {settings}:
    top.set_rule(rule), top.set_m(m), top.set_pole(pole)
    start = len(levels()) + 200
    until(lambda: len(levels()) > start + 200)
    result.append((float(np.median(levels()[start:])), top.cost))
"""
    for row, (level, cost) in zip(
        rows, drive(compiled["lab2_identification"], script), strict=True
    ):
        assert cost == row[3]
        if row[4] == "no convergence":
            assert level > -10
        else:
            assert level == pytest.approx(float(row[4]), abs=1), row


def test_lab_3(compiled):
    script = """
curves = tap(top.mmax_decibels, kind="f"), tap(top.mine_decibels, kind="f")
top.start()
until(lambda: min(len(curve()) for curve in curves) >= 800)
flips = [np.median(curve()[:800].reshape(8, 100), axis=0) for curve in curves]
result = [(float(np.median(flip[50:98])), 20 * int(np.argmax(flip < -30))) for flip in flips]
"""
    measured = drive(compiled["lab3_selection_rule"], script)
    for (_, floor, samples), (level, needed) in zip(
        expected_results("lab3_selection_rule"), measured, strict=True
    ):
        assert level == pytest.approx(float(floor), abs=1)
        assert needed == pytest.approx(int(samples), abs=60)


def test_lab_4(compiled):
    rows = expected_results("lab4_burst_link")
    script = f"""
receiver, result = top.chain, []
top.start()
for snr_db, gain_db, ppm in {[tuple(map(float, row[:3])) for row in rows]}:
    top.set_snr_db(snr_db), top.set_gain_db(gain_db), top.set_ppm(ppm)
    for samples in 400_000, 1_000_000:
        top.ser_sink.reset()
        bursts, start = receiver.count(), receiver.nitems_read(0)
        until(lambda: receiver.nitems_read(0) > start + samples)
    rate = (receiver.count() - bursts) * 1e6 / (receiver.nitems_read(0) - start)
    result.append((rate, top.ser_sink.ser(), receiver.last().frequency * 250))
"""
    for row, (rate, ser, kilohertz) in zip(
        rows, drive(compiled["lab4_burst_link"], script), strict=True
    ):
        assert rate == pytest.approx(float(row[3]), abs=3), row
        if row[3] != "0":
            assert kilohertz == pytest.approx(float(row[4]), abs=0.3)
            assert float(row[5]) <= ser <= float(row[6])


@pytest.mark.parametrize("row", expected_results("lab5_fading"), ids=" ".join)
def test_lab_5(compiled, row):
    doppler, memory, ppm, track_clock, lowest, highest = map(float, row)
    script = f"""
top.set_doppler({doppler}), top.set_memory({memory}), top.throttle.set_sample_rate(1e7)
top.start()
until(lambda: top.ser_sink.count() > 200_000)
result = top.ser_sink.ser()
"""
    assert (
        lowest
        <= drive(compiled["lab5_fading"], script, ppm=ppm, track_clock=int(track_clock))
        <= highest
    )
