"""Known symbols that repeat put rotation, slips and an inverted spectrum right."""

import numpy as np
import pytest

import pucg
from helpers import events_of, modulated
from weak import best_snr_db, snr_and_slips

LINKS = {
    "sync word": ("qpsk", 2, 3, 2080, slice(32)),
    "odd length": ("oqpsk", 4, 4, 2081, slice(32)),
    "turning": ("pi4qpsk", 2, 6, 500, slice(32)),
    "msk": ("msk", 2, 6, 501, slice(48)),
    "pilot blocks": ("16apsk", 2, 11, 1476, slice(36)),
    "single pilots": ("32apsk", 2, 15, 1550, slice(None, None, 50)),
}


def framed(name, sps, snr_db, length, places, rng, count=60_000):
    frames = pucg.random_symbols(name, count // length * length, rng).reshape(-1, length)
    frame = np.full(length, np.nan, complex)
    frame[places] = pucg.random_symbols("qpsk" if "apsk" in name else name, len(frame[places]), rng)
    frames[:, places] = frame[places]
    x = modulated(name, frames.ravel(), sps, snr_db, rng)
    return (
        frame,
        frames,
        x[rng.integers(400) :],
        pucg.Equalizer(10 * sps + 1, name, sps=sps, frame=frame),
    )


def right_frames(out, events, frames):
    """The number of each frame that comes out at a `frame` event with no turn."""
    starts = [at for at, name in events if name == "frame" and at + frames.shape[1] <= len(out)]
    got = np.array([out[at : at + frames.shape[1]] for at in starts])
    sizes = np.outer(np.linalg.norm(got, axis=1), np.linalg.norm(frames, axis=1))
    likeness = (got @ frames.conj().T).real / sizes
    return set(np.nonzero(likeness > 0.7)[1]), len(starts)


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("link", LINKS)
def test_frames_come_out_unrotated_from_any_start(link, seed, inverted):
    name, sps, snr_db, length, places = LINKS[link]
    rng = np.random.default_rng(seed)
    _, frames, x, equalizer = framed(name, sps, snr_db, length, places, rng)
    x = x * np.exp(2j * np.pi * rng.random())
    out, events, sure = np.zeros(0), [], []
    for piece in np.array_split(x.conj() if inverted else x, 100):
        doubted = equalizer.ambiguous
        more, happened = events_of(equalizer, piece)
        happened = [(len(out) + at, name) for at, name in happened]
        out, events = np.r_[out, more], events + happened
        sure += [] if doubted or equalizer.ambiguous else happened
    right, tagged = right_frames(out, sure, frames)
    assert len(right) == tagged
    assert right_frames(out, events, frames)[0] >= set(range(20_000 // length, len(frames) - 1))
    assert equalizer.locked and not equalizer.ambiguous
    assert equalizer.frequency == pytest.approx(-0.002 if inverted else 0.002, abs=1e-4)
    if "apsk" in name:
        snr, _ = snr_and_slips(out, frames.ravel(), 20_000, 4)
        assert snr > best_snr_db(name, snr_db) - 0.5


@pytest.mark.parametrize("link", ["pilot blocks", "single pilots"])
def test_sparse_pilots_leave_no_alias_of_the_carrier(link):
    for seed in range(3, 23):
        _, frames, x, equalizer = framed(*LINKS[link], np.random.default_rng(seed), 20_000)
        right, _ = right_frames(*events_of(equalizer, x), frames)
        assert right >= set(range(8, len(frames) - 1)), seed


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mishap", ["quarter turn", "half turn", "lost symbols"])
def test_a_jump_costs_a_few_frames(mishap, seed):
    _, frames, x, equalizer = framed(*LINKS["sync word"], np.random.default_rng(seed))
    at = 2 * 2080 * 15 + 700
    if mishap == "lost symbols":
        x = np.delete(x, np.s_[at : at + 6])
    else:
        x[at:] *= 1j if mishap == "quarter turn" else -1
    out, events = events_of(equalizer, x)
    assert right_frames(out, events, frames)[0] >= set(range(19, len(frames) - 1))
    assert "ambiguous" in [name for position, name in events if position > at // 2]
    assert not equalizer.ambiguous


def test_a_frame_that_is_not_there_leaves_the_symbols_ambiguous():
    rng = np.random.default_rng(0)
    frame, _, x, _ = framed("qpsk", 2, 12, 500, slice(32), rng)
    frame[:32] = pucg.random_symbols("qpsk", 32, rng)
    equalizer = pucg.Equalizer(21, "qpsk", sps=2, frame=frame)
    assert "frame" not in [name for _, name in events_of(equalizer, x)[1]]
    assert equalizer.locked and equalizer.ambiguous
