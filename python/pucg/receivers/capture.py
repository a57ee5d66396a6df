"""A recording as a radio wrote it, and the search for the centre frequency of its signal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pucg.frontend.front_end import SPS, FrontEnd
from pucg.frontend.spectrum import Spectrum, likely_centres, spectrum_of
from pucg.recording import PIECE, Recording
from pucg.settings.checks import MAX_SPS
from pucg.signals import wrapped

# Samples of the first spectrum. If no signal is found at its centres, all samples are used.
QUICK_SURVEY = 2**22
# Symbols that are searched at each centre before the next has its turn.
TURN = 4096
# Symbol rates within which a search still finds its signal.
REACH = 0.12


class Match(NamedTuple):
    start: int  # a sample, as the detector counts them
    frequency: float  # cycles a symbol
    error: float  # as a share of the symbols' power
    residual: float = 0.0  # the input's power times that error, where a training was fitted


class SignalDetector(Protocol):
    """A search for one kind of signal at one centre. Once it is `sure`, no more is read."""

    match: Match | None
    sure: bool

    def take(self, samples: np.ndarray) -> None: ...

    def finish(self) -> None: ...


@dataclass(frozen=True)
class Capture:
    """Frequencies are in cycles a sample. A tuning is the centre that the front end mixes down,
    or None for the samples as they are. Those are not tried if `raw`, or if a centre is given.
    """

    recording: Recording
    sps: float
    centre: float | None = None
    raw: bool = True
    backend: str = "auto"

    @cached_property
    def spectrum(self) -> Spectrum:
        return spectrum_of(self.recording, self.sps, QUICK_SURVEY)

    @cached_property
    def centres(self) -> list[float]:
        """Where the spectrum shows a signal of this width."""
        return likely_centres(self.spectrum, self.sps, self._real)

    @property
    def plain(self) -> bool:
        """Whether the samples may be used as they are."""
        return (
            not self.raw
            and self.centre is None
            and isinstance(self.sps, int)
            and self.sps <= MAX_SPS
        )

    @property
    def first_tuning(self) -> float | None:
        if self.plain or self.centre is not None:
            return self.centre
        return next(iter(self.centres), 0.0)

    def sps_of(self, tuning: float | None) -> int:
        return int(self.sps) if tuning is None else SPS

    def samples(
        self, tuning: float | None, start: int = 0, symbols: int | None = None
    ) -> Iterator[np.ndarray]:
        """From this sample of the recording on, in pieces of at most so many symbols."""
        length = PIECE if symbols is None else min(PIECE, int(symbols * self.sps))
        if tuning is None:
            yield from self.recording.pieces(start, length)
            return
        front_end = FrontEnd(1, 1 / self.sps, tuning, backend=self.backend)
        yield from map(front_end.process, self.recording.pieces(start, length))
        yield front_end.flush()

    def search(
        self, detector: Callable[[int], SignalDetector], start: int = 0, mirrored: bool = True
    ) -> tuple[float | None, Match] | None:
        """The tuning at which a detector found its signal, and where.

        The tuning is corrected by the frequency found, and the start is a sample of the recording.
        With `mirrored`, real audio is also tried as the lower sideband.
        """
        tried: list[float] = []
        for centres in self._rounds():
            if centres and self._real and mirrored and self.centre is None:
                centres = [*centres, *(-centre for centre in centres)]
            tunings: list[float | None] = [] if centres else [None]
            for centre in centres:
                if all(abs(centre - other) * self.sps > REACH / 3 for other in tried):
                    tunings.append(centre)
                    tried.append(centre)
            if found := self._first_match(tunings, detector, start):
                tuning, match = found
                first = start + round(match.start * self.sps / self.sps_of(tuning))
                if tuning is not None:
                    tuning = wrapped(tuning + match.frequency / self.sps)
                    match = match._replace(frequency=0.0)
                return tuning, match._replace(start=first)
        return None

    @property
    def _real(self) -> bool:
        return self.recording.dtype.kind != "c"

    def _rounds(self) -> Iterator[list[float]]:
        if self.centre is not None:
            yield [self.centre]
            return
        # Further off, the taps would pass the signal, but the symbols show an alias of its carrier.
        if self.plain and self.sps == 1:  # the band fills the spectrum
            yield []
            return
        if self.plain and min(map(abs, self.centres), default=0) * self.sps < 0.4:
            yield []
        yield [*self.centres, 0.0]
        if self.recording.count > QUICK_SURVEY:
            whole = spectrum_of(self.recording, self.sps, self.recording.count)
            yield [*likely_centres(whole, self.sps, self._real), 0.0]
        # Fading or a receiver's own filter can put the spectrum's middle off the carrier.
        yield [
            wrapped(centre + side * 1.5 * REACH / self.sps)
            for centre in (self.centres or [0.0])[:2]
            for side in (1, -1)
        ]

    def _first_match(
        self, tunings: list[float | None], detector: Callable[[int], SignalDetector], start: int
    ) -> tuple[float | None, Match] | None:
        detectors = [detector(self.sps_of(tuning)) for tuning in tunings]
        for pieces in zip(*(self.samples(tuning, start, TURN) for tuning in tunings), strict=True):
            for each, piece in zip(detectors, pieces, strict=True):
                each.take(piece)
            if any(each.sure for each in detectors):
                break
        else:
            for each in detectors:
                each.finish()
        found = [
            (tuning, each.match)
            for tuning, each in zip(tunings, detectors, strict=True)
            if each.match
        ]
        least = min((match.error for _, match in found), default=0)
        return next((pair for pair in found if pair[1].error <= 1.5 * least), None)
