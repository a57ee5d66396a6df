"""Packets from a radio's raw samples, wherever in the band they are and however they drift."""

from collections import deque
from dataclasses import replace

import numpy as np

from pucg.frontend.front_end import SPS, FrontEnd
from pucg.frontend.spectrum import BEYOND, likely_centres, spectrum_of
from pucg.packets.receiver import Packet, PacketReceiver
from pucg.recording import Recording
from pucg.signals import wrapped

# A step is the symbols between decisions to retune: the usual and the fewest, and its most samples.
# The samples of the last few steps are kept.
STEP, FEWEST_SYMBOLS, MOST_SAMPLES, KEPT_STEPS = 2**13, 2**10, 2**21, 3
# In symbol rates: the offset at which to retune, and that within which a search finds a header.
RETUNE, REACH = 0.01, 0.12
# Symbols by which searches overlap, so that one of them has the whole of any header.
OVERLAP = 512
# Steps for which a new signal is searched each time; after that, it is once in so many.
PATIENCE = 12
# Symbols that the filters need before a packet.
LEAD = 32


class Listener:
    """Follows one signal, and searches the spectrum whenever no header comes.

    `centre` is in cycles a sample; with one, only its surroundings are searched. A packet's
    `frequency` is counted from the middle of the band.
    """

    def __init__(self, sps: float, centre: float | None = None, backend: str = "auto") -> None:
        self._sps, self._anywhere, self._backend = sps, centre is None, backend
        self._step = round(sps * min(STEP, max(FEWEST_SYMBOLS, MOST_SAMPLES / sps)))
        self._receiver = PacketReceiver(SPS, backend=backend)
        self._wide = PacketReceiver(SPS, max_offset=REACH, backend=backend)
        self._kept: deque[np.ndarray] = deque()
        self._first = self._count = self._searched = 0  # of the kept samples
        self._ages: list[tuple[float, int]] = []  # the steps for which each centre has shown
        self._successes = 0  # headers and packets, as of the last step
        self._front_end, self._origin = self._tuned(centre or 0.0), 0

    @property
    def failed(self) -> int:
        return self._receiver.failed

    def process(self, x: np.ndarray) -> list[Packet]:
        packets = []
        while len(x):
            some, x = np.split(x, [self._step - self._count % self._step])
            self._kept.append(some)
            self._count += len(some)
            packets += self._receive(self._front_end.process(some))
            if self._count % self._step == 0:
                packets += self._retune(ended=False)
                while self._count - self._first > (KEPT_STEPS - 1) * self._step:
                    self._first += len(self._kept.popleft())
        return packets

    def flush(self) -> list[Packet]:
        packets = self._finish()
        while found := self._retune(ended=True):
            packets += found
        return packets

    def _tuned(self, centre: float) -> FrontEnd:
        return FrontEnd(1, 1 / self._sps, wrapped(centre), backend=self._backend)

    def _receive(self, samples: np.ndarray) -> list[Packet]:
        return self._placed(self._receiver.process(samples))

    def _finish(self) -> list[Packet]:
        return self._receive(self._front_end.flush()) + self._placed(self._receiver.flush())

    def _sample(self, position: float) -> int:
        return self._origin + round(position * self._front_end.step)

    def _placed(self, packets: list[Packet]) -> list[Packet]:
        tuned = self._front_end.centre * self._sps
        return [
            replace(each, start=self._sample(each.start), frequency=tuned + each.frequency)
            for each in packets
        ]

    def _retune(self, ended: bool) -> list[Packet]:
        """Tuning anew goes back over kept samples, so that no packet has a step in its carrier."""
        receiver, centre = self._receiver, None
        successes = receiver.headers + receiver.received
        heard, self._successes = successes > self._successes, successes
        if heard:
            self._ages = []
            self._searched = self._sample(receiver.latest.start + LEAD * SPS)
        if ended or not (heard or receiver.busy):
            start = max(self._first, self._searched)
            centre = self._search(self._since(start), thorough=ended and not receiver.headers)
            self._searched = max(start, self._count - round(OVERLAP * self._sps))
        elif abs(receiver.latest.frequency) > RETUNE:
            start = max(self._origin, self._sample(receiver.settled - LEAD * SPS))
            if start >= self._first:
                centre = self._front_end.centre + receiver.latest.frequency / self._sps
        if centre is None:
            return []
        receiver.reset()
        receiver.latest = receiver.latest._replace(frequency=0.0)
        self._front_end, self._origin = self._tuned(centre), start
        packets = self._receive(self._front_end.process(self._since(start)))
        return packets + self._finish() if ended else packets

    def _since(self, start: int) -> np.ndarray:
        return np.concatenate([*self._kept, np.zeros(0, np.float32)])[start - self._first :]

    def _worth_trying(self, centres: list[float]) -> list[float]:
        """What stays in the spectrum and shows no header is another signal, and is seldom tried."""

        def age(centre: float) -> int:
            near = (age for at, age in self._ages if abs(wrapped(at - centre)) * self._sps < REACH)
            return max(near, default=0) + 1

        self._ages = [(centre, age(centre)) for centre in centres]
        always = not self._anywhere and not self._receiver.headers
        return [at for at, age in self._ages if always or age < PATIENCE or age % PATIENCE == 0]

    def _search(self, x: np.ndarray, thorough: bool) -> float | None:
        """The centre of a header that is out of the receiver's reach."""
        if len(x) < 4 * LEAD * self._sps:
            return None
        tuned, centres, wide = self._front_end.centre, [], self._wide
        if self._anywhere:
            spectrum = spectrum_of(Recording.of(x), self._sps, len(x))
            centres = likely_centres(spectrum, self._sps, x.dtype.kind != "c")
        # A signal's edges may be hidden by its neighbours, or lie outside the band.
        hidden = centres or thorough or self._sps < 2 * BEYOND
        if not self._anywhere or (hidden and not self._receiver.headers):
            centres.append(tuned)
        if thorough and self._anywhere:
            # Fading or a receiver's own filter can put the spectrum's middle off the carrier.
            sides = 1.5 * REACH / self._sps * np.array([1, -1])
            centres += [centre + side for centre in centres[:2] for side in sides]
        for centre in centres if thorough else self._worth_trying(centres):
            front_end, before = self._tuned(centre), wide.headers
            wide.process(np.concatenate([front_end.process(x), front_end.flush()]))
            wide.flush()
            found = centre + wide.latest.frequency / self._sps
            if wide.headers > before and abs(wrapped(found - tuned)) * self._sps > RETUNE:
                return found
        return None
