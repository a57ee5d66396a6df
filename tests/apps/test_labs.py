"""Each row of each handout's table of expected results is run and checked."""

import re

import pytest

from helpers import ROOT
from pucg.cli import main
from screen import drive


def expected_results(lab, table=0):
    handout = (ROOT / "apps" / "labs" / f"{lab}.md").read_text()
    tables = re.findall(r"(?:^\|.*\|\n)+", handout.split("## Expected results")[1], re.MULTILINE)
    rows = tables[table].splitlines()
    assert len(rows) > 2
    return [[cell.strip() for cell in row[1:-1].split("|")] for row in rows[2:]]


# For scripts: the symbols that an SER sink's label says it has counted.
COUNTED = """
import re
counted = lambda title: int((re.findall(r"errors in (\\d+)", label(title)) or [0])[0])
"""


def test_lab_1_follows_its_slider(compiled):
    rows = expected_results("lab1_equalization")
    script = f"""{COUNTED}
top.start()
result = []
for snr_db in {[float(row[0]) for row in rows]} + [8, 30]:
    until(lambda: counted("Measured SER") > 150_000)
    work("SNR (dB)", snr_db)
    until(lambda: counted("Measured SER") < 150_000)
    until(lambda: counted("Measured SER") > 200_000)
    result.append((number("Theory (MMSE)"), number("Measured SER")))
"""
    *steps, _, clean = drive(compiled["lab1_equalization"], script)
    for (_, theory, lowest, highest), (predicted, measured) in zip(rows, steps, strict=True):
        assert predicted == pytest.approx(float(theory), rel=0.05)
        assert float(lowest) < measured < float(highest)
    assert clean[1] == 0  # no error of the last SNR is left in the count


@pytest.mark.parametrize("row", expected_results("lab1_equalization", 1), ids=" ".join)
def test_lab_1(compiled, row):
    taps, delay, training, adapting, theory, lowest, highest = row
    script = f"""{COUNTED}
top.start()
until(lambda: counted("Measured SER") > 300_000)
result = number("Measured SER"), number("Theory (MMSE)")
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


def test_lab_1_with_no_delay(compiled):
    """No filter fits the training, and the stream must still flow."""
    script = """
top.start()
until(lambda: top.equalizer.nitems_written(0) > 50_000)
result = number("Theory (MMSE)"), label("Measured SER")
"""
    assert drive(compiled["lab1_equalization"], script, delay=0) == [0.653, "not aligned"]


def test_lab_2(compiled):
    rows = expected_results("lab2_identification")
    settings = [(rule, int(m), kind.title()) for rule, m, kind, _, _ in rows]
    script = f"""
levels, result = tap(top.error_decibels, kind="f"), []
top.start()
for rule, m, kind in {settings}:
    work("Rule", rule), work("M", m), work("Input", kind)
    start = len(levels()) + 200
    until(lambda: len(levels()) > start + 200)
    level = float(np.median(levels()[start:]))
    result.append((level, label("Multiplications a sample"), number("Restarts")))
"""
    before = 0
    for row, (level, cost, restarts) in zip(
        rows, drive(compiled["lab2_identification"], script), strict=True
    ):
        assert cost == row[3]
        if row[4] == "no convergence":
            assert level > -10 and restarts > before + 20
        else:
            assert level == pytest.approx(float(row[4]), abs=1), row
        before = restarts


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


def test_lab_3s_sweep(tmp_path, capsys):
    handout = (ROOT / "apps" / "labs" / "lab3_selection_rule.md").read_text()
    command = re.search(r"`pucg (sweep .*?)`", handout)[1].split()
    assert main([*command, "--m", "4", "--workers", "1", "-o", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    for name, count, error_db, samples in expected_results("lab3_selection_rule", 1):
        row = re.search(rf"^{name}  +(\d+).* (\S+) +(\d+)$", said, re.M)
        assert row[1] == count and float(row[2]) == pytest.approx(float(error_db), abs=1)
        assert int(row[3]) == pytest.approx(int(samples), rel=0.2)


def test_lab_7(compiled):
    rows = expected_results("lab7_predistortion")
    script = f"""
result = []
work("Predistort", False)
top.start()
for on, level_db, feedback, snr_db, status, aclr, _ in {rows}:
    work("Peak of x (dB)", float(level_db)), work("Feedback SNR (dB)", float(snr_db))
    work("Feedback", feedback)
    start = top.amplifier.nitems_written(0)
    until(lambda: top.amplifier.nitems_written(0) > start + 300_000)
    work("Predistort", on == "on")
    until(lambda: status in label("Predistorter"))
    if status == "learned":
        until(lambda: number("With") < float(aclr.split()[-1]) - 3)
    wait(0.3)
    result.append((number("With"), float(label("With").split()[-2])))
"""
    for row, (aclr, power) in zip(rows, drive(compiled["lab7_predistortion"], script), strict=True):
        if row[5].startswith("below"):
            assert aclr < float(row[5].split()[1]), row
        else:
            assert aclr == pytest.approx(float(row[5]), abs=2), row
        assert power == pytest.approx(float(row[6]), abs=0.7), row


@pytest.mark.slow
def test_lab_7_with_a_lower_peak(compiled):
    ((peak, aclr, power),) = expected_results("lab7_predistortion", 1)
    script = f"""
top.start()
until(lambda: "steady" in label("Predistorter") and number("With") < {aclr.split()[1]})
result = float(label("With").split()[-2])
"""
    measured = drive(compiled["lab7_predistortion"], script, peak=float(peak))
    assert measured == pytest.approx(float(power), abs=0.7)


def test_lab_4(compiled):
    rows = expected_results("lab4_burst_link")
    script = f"""{COUNTED}
receiver, result = top.chain, []
top.start()
for snr_db, gain_db, ppm in {[tuple(map(float, row[:3])) for row in rows]}:
    work("Es/N0 (dB)", snr_db), work("Gain (dB)", gain_db), work("Crystal error (ppm)", ppm)
    for samples in 400_000, 1_000_000:
        bursts, start = receiver.count(), receiver.nitems_read(0)
        until(lambda: receiver.nitems_read(0) > start + samples)
    rate = (receiver.count() - bursts) * 1e6 / (receiver.nitems_read(0) - start)
    until(lambda: rate == 0 or counted("SER") > 5000)
    result.append((rate, number("SER"), float(label("Bursts").split()[-2]) / 1e3))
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
    script = f"""{COUNTED}
work("Doppler (Hz)", {doppler}), work("Memory in symbols (0 tunes itself)", {memory})
top.throttle.set_sample_rate(2e6)
top.start()
until(lambda: counted("SER") > 200_000)
result = number("SER"), label("SER"), number("Clock error found (ppm)")
"""
    ser, text, found = drive(compiled["lab5_fading"], script, ppm=ppm, track_clock=int(track_clock))
    assert lowest <= ser <= highest
    if ppm:
        assert found == pytest.approx(ppm, abs=30) if track_clock else "slipped" in text
