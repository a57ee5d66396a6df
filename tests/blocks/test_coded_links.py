"""Weak, coded links, from GNU Radio's own encoders and modulators."""

from itertools import product

import numpy as np
import pytest
from gnuradio.filter import firdes

import ccsds
from ccsds import through
from flowgraph import run_block, tagged
from gnuradio import blocks, digital, dtv, pucg
from helpers import modulated, mse_db, rotated
from pucg.settings.constellations import RING_RATIOS
from pucg.signals import transmit

pytestmark = pytest.mark.timeout(120, method="thread")

# The marker's coded bits that do not depend on the frame before.
CODED_MARKER = "81C971AA73D3E"
CLOCK_WIDTHS, CARRIER_WIDTHS = (0.0005, 0.001, 0.004), (0.0015, 0.003, 0.006, 0.012)


def stock_symbols(x, clock_width, carrier_width):
    matched = firdes.root_raised_cosine(32, 64, 1, 0.35, 11 * 64)
    qpsk = digital.constellation_qpsk().base()
    clock = digital.symbol_sync_cc(
        digital.TED_GARDNER, 2, clock_width, 1, 1, 0.002, 1, qpsk, digital.IR_PFB_MF, 32, matched
    )
    carrier = digital.costas_loop_cc(carrier_width, 4)
    return through(blocks.vector_source_c(x), clock, carrier, blocks.vector_sink_c())


def frames_delivered(snr_db, channel, rng):
    """Of 100: by the best stock chain, and by our block when blind and with the sync word."""
    frames = ccsds.random_frames(101, rng)
    sent, frames = pucg.BitMapping("qpsk").symbols(ccsds.encoded(frames)), frames[:100]
    x = 2**0.5 * rotated(transmit(sent, channel, snr_db, rng, 2, ppm=30), 0.0005)
    stock = max(
        ccsds.delivered_at_any_rotation(frames, stock_symbols(x, *widths))
        for widths in product(CLOCK_WIDTHS, CARRIER_WIDTHS)
    )
    blind, framed = (
        np.array(run_block(pucg.equalizer_cc(15, "qpsk", sps=2, **start), x).data())
        for start in ({"blind": True}, {"frame": pucg.sync_frame("qpsk", CODED_MARKER, 2080)})
    )
    return (
        stock,
        ccsds.delivered_at_any_rotation(frames, blind),
        ccsds.delivered(frames, ccsds.decoded(framed)),
    )


@pytest.mark.parametrize("snr_db", range(2, 7))
def test_as_many_ccsds_frames_as_the_best_stock_chain(snr_db):
    stock, blind, framed = frames_delivered(snr_db, [1, 0.25j], np.random.default_rng(snr_db))
    assert stock > 80 or snr_db < 5  # or it was set up badly
    assert min(blind, framed) >= stock


def test_with_no_echo_we_are_level_with_the_matched_filter():
    """Then stock has the best filter, and chance decides single frames either way."""
    stock, *ours = np.sum(
        [frames_delivered(snr_db, [1], np.random.default_rng(snr_db)) for snr_db in range(2, 7)], 0
    )
    assert stock > 350 and min(ours) >= 0.98 * stock


def dvbs2_symbols(order, code_rate, values):
    """Short frames with pilots, from each symbol's bits as a number."""
    rate = getattr(dtv, "C" + code_rate.replace("/", "_"))
    settings = dtv.FECFRAME_SHORT, rate, getattr(dtv, f"MOD_{order}APSK")
    return through(
        blocks.vector_source_b(values.astype(np.uint8)),
        dtv.dvbs2_modulator_bc(*settings, dtv.INTERPOLATION_OFF),
        dtv.dvbs2_physical_cc(*settings, dtv.PILOTS_ON, 0),
        blocks.vector_sink_c(),
    )[::2]


@pytest.mark.parametrize(
    ("order", "code_rate"),
    [(order, rate) for order, rates in RING_RATIOS.items() for rate in rates],
)
def test_apsk_has_the_points_and_labels_of_gr_dtv(order, code_rate):
    rate = getattr(dtv, "C" + code_rate.replace("/", "_"))
    modulator = dtv.dvbs2_modulator_bc(
        dtv.FECFRAME_NORMAL, rate, getattr(dtv, f"MOD_{order}APSK"), dtv.INTERPOLATION_OFF
    )
    values = np.arange(order, dtype=np.uint8)
    theirs = through(blocks.vector_source_b(values), modulator, blocks.vector_sink_c())
    mapping = pucg.BitMapping(f"{order}apsk:{code_rate}")
    bits = np.unpackbits(values[:, None], axis=1)[:, -mapping.bits_per_symbol :]
    np.testing.assert_allclose(
        mapping.symbols(bits.ravel()), theirs / np.mean(np.abs(theirs) ** 2) ** 0.5, atol=1e-5
    )


@pytest.mark.parametrize("seed", range(3))
def test_dvbs2_frames_are_held_at_11_db(seed):
    rng, data, count = np.random.default_rng(seed), 16200 // 4, 60
    sent = dvbs2_symbols(16, "2/3", rng.integers(0, 16, count * data)).reshape(count, -1)
    length = sent.shape[1]
    frame = np.where((sent == sent[0]).all(axis=0), sent[0], np.nan)
    assert np.count_nonzero(~np.isnan(frame)) == 90 + 2 * 36  # the header and two pilot blocks
    sent = sent.ravel()[rng.integers(length) :]
    block = pucg.equalizer_cc(21, "16apsk:2/3", sps=2, frame=frame)
    sink = run_block(block, modulated("16apsk", sent, 2, 11, rng, (1, 0, 0.2j), rolloff=0.25))
    y, starts = np.array(sink.data()), tagged(sink, "frame")
    assert len(starts) >= count - 10 and set(np.diff(starts)) == {length}
    # The last frame is cut short by the delay.
    truth = sent[-len(starts) * length : -length].reshape(-1, length)
    errors = y[starts[0] : starts[-1]].reshape(-1, length) - truth
    assert max(map(mse_db, errors)) < -10 and mse_db(errors) < -10.5
    assert block.locked() and not block.ambiguous()
    assert max(tagged(sink, "lock")) < starts[1]
    assert block.snr_db() == pytest.approx(10.8, abs=0.7)
