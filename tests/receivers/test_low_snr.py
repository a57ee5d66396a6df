"""Links at the SNRs of error-correcting codes, against the MMSE equalizer."""

import numpy as np
import pytest
from scipy import signal

import pucg
from helpers import QPSK, events_of, modulated, rotated
from pucg.signals import noise, root_raised_cosine, transmit
from weak import best_snr_db, snr_and_slips, weak_link

WEAKEST = [("bpsk", 2, 0), ("qpsk", 4, 1), ("16qam", 4, 10), ("8psk", 8, 12)]


def started(name, sent, blind, taps=21, sps=2):
    return pucg.Equalizer(taps, name, None if blind else sent[:500], sps, blind=blind)


@pytest.mark.parametrize(("name", "symmetry", "snr_db"), WEAKEST)
def test_a_million_weak_symbols(name, symmetry, snr_db):
    sent, x = weak_link(name, snr_db, 10**6, ramp=5e-9)
    for blind in True, False:
        equalizer = started(name, sent, blind)
        out, events = events_of(equalizer, x)
        snr, slips = snr_and_slips(out, sent, 20_000, symmetry)
        assert snr > best_snr_db(name, snr_db) - 0.3 and not slips
        assert equalizer.locked and equalizer.snr_db == pytest.approx(snr, abs=0.5)
        assert min(at for at, event in events if event == "lock") < 20_000


def test_the_weakest_link_is_seldom_lost_to_a_doppler_ramp():
    lost = 0
    for seed in range(20):
        _, events = events_of(started("qpsk", None, True), weak_link("qpsk", 1, 30_000, seed)[1])
        lost += [name for _, name in events if "lock" in name] != ["lock"]
    assert lost <= 3


@pytest.mark.parametrize("blind", [True, False])
@pytest.mark.parametrize("snr_db", [4, 15])
@pytest.mark.parametrize(
    ("name", "sps"), [("oqpsk", 2), ("oqpsk", 4), ("msk", 2), ("pi2bpsk", 2), ("pi4qpsk", 2)]
)
def test_modulations_that_turn_or_are_offset(name, sps, snr_db, blind):
    sent, x = weak_link(name, snr_db, 40_000, ramp=0, sps=sps)
    equalizer = started(name, sent, blind, 10 * sps + 1, sps)
    out = equalizer.process(x)
    # A blind start cannot tell OQPSK's I from its Q, nor their signs.
    others = [out.imag + 1j * np.roll(out.real, -1), out.imag - 1j * np.roll(out.real, -1)]
    readings = [out, out.conj(), *others] if blind and name == "oqpsk" else [out]
    snr, slips = max(snr_and_slips(each, sent, 10_000, 4) for each in readings)
    assert snr > best_snr_db(name, snr_db, sps) - 0.5 and not slips
    assert equalizer.frequency == pytest.approx(0.002, abs=5e-5)
    assert equalizer.snr_db == pytest.approx(snr, abs=0.5)


@pytest.mark.parametrize("blind", [True, False])
@pytest.mark.parametrize(("name", "snr_db"), [("16apsk", 16), ("32apsk", 20)])
def test_apsk_with_no_pilots(name, snr_db, blind):
    sent, x = weak_link(name, snr_db, 40_000)
    snr, slips = snr_and_slips(started(name, sent, blind).process(x), sent, 20_000, 4)
    assert snr > best_snr_db(name, snr_db) - 0.5 and not slips


@pytest.mark.parametrize("latency", [0, 5000])
def test_a_weak_link_does_not_depend_on_the_cuts(latency):
    rng = np.random.default_rng(0)
    x = np.r_[noise(rng, 3000), weak_link("qpsk", 3, 20_000)[1]]
    whole, cut = (pucg.Equalizer(21, "qpsk", sps=2, blind=True, latency=latency) for _ in range(2))
    pieces = [cut.process(piece) for piece in np.split(x, np.sort(rng.integers(len(x), size=60)))]
    assert np.array_equal(np.r_[whole.process(x), whole.flush()], np.hstack([*pieces, cut.flush()]))
    assert whole.locked


def test_with_latency_no_symbol_is_lost_to_the_search():
    sent, x = weak_link("qpsk", 4, 20_000)
    equalizer = pucg.Equalizer(21, "qpsk", sps=2, blind=True, latency=10_000)
    out = np.r_[equalizer.process(x), equalizer.flush()]
    snr, slips = snr_and_slips(out[:3000], sent, 300, 4, block=1000)
    assert snr > best_snr_db("qpsk", 4) - 1 and not slips


def no_signal(kind, count, rng):
    if kind == "tones":
        return rotated(np.ones(count), 0.013) + 0.5 * rotated(np.ones(count), -0.11)
    if kind == "noise":
        return signal.lfilter([1], [1, -0.5j], noise(rng, count))
    if kind == "idle":
        return transmit(np.resize(QPSK[[0, 2, 1, 3, 3, 0, 1]], count // 2), [1, 0.2j], 80, rng, 2)
    spinning = rotated(rng.choice(QPSK, count // 2), 0.01)
    return signal.upfirdn(root_raised_cosine(2), spinning, 2)[:count] * 2**0.5


@pytest.mark.parametrize("count", [2 * 10**5, pytest.param(5 * 10**7, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["noise", "tones", "idle", "spinning"])
def test_what_is_no_signal_gives_no_lock(kind, count):
    """At each of four SNRs, for a quarter of the symbols that are claimed."""
    rng = np.random.default_rng(0)
    for snr_db in 0, 6, 15, 30:
        equalizer = pucg.Equalizer(21, "qpsk", sps=2, blind=True, carrier=kind != "spinning")
        clean = no_signal(kind, min(count, 14 * 10**5), rng)
        for _ in range(0, count, len(clean)):
            x = clean + noise(rng, len(clean), 2 * 10 ** (-snr_db / 10))
            assert "lock" not in [event for _, event in events_of(equalizer, x)[1]], snr_db


def test_snr_db_follows_a_link_that_weakens():
    rng = np.random.default_rng(0)
    sent = pucg.random_symbols("qpsk", 60_000, rng)
    equalizer = pucg.Equalizer(21, "qpsk", sent[:200], 2)
    for piece, snr_db in zip(
        np.array_split(modulated("qpsk", sent, 2, 90, rng), 4), [20, 10, 6, 15], strict=True
    ):
        equalizer.process(piece + noise(rng, len(piece), 10 ** (-snr_db / 10)))
        assert equalizer.locked
        assert equalizer.snr_db == pytest.approx(best_snr_db("qpsk", snr_db), abs=0.5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "sps"), [("qpsk", 2), ("oqpsk", 4)])
def test_a_weak_link_is_found_again_after_each_retune(name, sps, seed):
    _, x = weak_link(name, 6, 160_000, seed, sps=sps)
    equalizer = pucg.Equalizer(8 * sps + 1, name, sps=sps, blind=True)
    for piece, offset in zip(np.array_split(x, 4), [0, -0.07, 0.03, -0.04], strict=True):
        equalizer.process(rotated(piece, offset / sps))
        assert equalizer.locked and equalizer.frequency == pytest.approx(offset + 0.003, abs=2e-3)
