"""GNU Radio's own receivers, set up as well as we know how, for comparisons."""

from typing import Any

import numpy as np

from gnuradio import blocks, digital, gr
from gnuradio import filter as filters
from pucg.receivers.equalizer import middle_delay

# The stock equalizers are fastest with their own QPSK object, so everyone uses its points.
QPSK = digital.constellation_qpsk()
POINTS = np.array(QPSK.points())
TAG = "training"
# A period of tags that no run reaches.
ONCE = 2**31 - 1


def equalizer(
    num_taps: int,
    training: np.ndarray,
    method: str = "nlms",
    step: float = 0.1,
    feedback_taps: int = 0,
    sps: int = 1,
) -> Any:
    """It has no decision delay, so its training must come late, as `late` gives it."""
    algorithm = getattr(digital, f"adaptive_algorithm_{method}")(QPSK.base(), step).base()
    if feedback_taps:
        return digital.decision_feedback_equalizer(
            num_taps, feedback_taps, sps, algorithm, True, training, TAG
        )
    return digital.linear_equalizer(num_taps, sps, algorithm, True, training, TAG)


def late(sent: np.ndarray, num_taps: int) -> np.ndarray:
    return np.roll(sent, middle_delay(num_taps, 1))


def cma(num_taps: int, sps: int, step: float = 1e-3) -> Any:
    """For 16-QAM of unit power."""
    algorithm = digital.adaptive_algorithm_cma(digital.constellation_16qam().base(), step, 1).base()
    return digital.linear_equalizer(num_taps, sps, algorithm, True, [], "")


def symbol_sync(sps: float) -> Any:
    """With the matched filter inside it."""
    taps = filters.firdes.root_raised_cosine(32, 32 * sps, 1, 0.35, int(11 * 32 * sps))
    return digital.symbol_sync_cc(
        digital.TED_GARDNER, sps, 0.02, 1, 1, 0.02, 1, QPSK.base(), digital.IR_PFB_MF, 32, taps
    )


def costas() -> Any:
    return digital.costas_loop_cc(0.02, 4)


def tagger(period: int = ONCE) -> Any:
    return blocks.stream_to_tagged_stream(gr.sizeof_gr_complex, 1, period, TAG)


def tuner(sample_rate: float, symbol_rate: float, centre: float) -> list[Any]:
    """To 2 samples a symbol, with a filter as sharp as our front end's."""
    decimation = int(sample_rate / symbol_rate / 2)
    taps = filters.firdes.low_pass_2(1, sample_rate, 0.78 * symbol_rate, 0.24 * symbol_rate, 60)
    return [
        filters.freq_xlating_fir_filter_ccf(decimation, taps, centre, sample_rate),
        filters.mmse_resampler_cc(0, sample_rate / decimation / symbol_rate / 2),
    ]


def soft_decoder() -> Any:
    constellation = digital.constellation_16qam().base()
    constellation.gen_soft_dec_lut(8)
    return digital.constellation_soft_decoder_cf(constellation)
