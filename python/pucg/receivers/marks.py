"""Turns positions in the input into outputs, however the clock has drifted."""

from bisect import bisect_right, insort
from math import ceil, floor

from pucg.engine.interface import NEVER
from pucg.receivers.link import Link

# Trainings over which the place of a mark within its symbol is averaged.
AVERAGED = 3


class Marks:
    """The starts of trainings: input samples until the engine is near, and then outputs."""

    def __init__(self) -> None:
        self._samples: list[int] = []
        self._outputs: list[int] = []
        self.waiting = False
        self.next_sample = self.next_output = NEVER  # where the engine must stop for them
        self._place, self._trainings = 0.0, 0  # how far into its symbol a mark lies
        self._passed: list[tuple[float, int]] = []  # positions of recent outputs

    def add(self, link: Link, sample: int) -> None:
        # With no clock to steer, a sample's output is known at any distance.
        if link.layout.steer_clock:
            insort(self._samples, sample)
        else:
            self._resolve(link, sample)
        self._update(link)

    def begins_training(self, link: Link) -> bool:
        """Whether the engine's next output should give the first symbol of one."""
        while link.position >= self.next_sample:
            self._resolve(link, self._samples.pop(0))
            self._update(link)
        begins = link.count >= self.next_output
        if begins:
            del self._outputs[: bisect_right(self._outputs, link.count)]
            self._update(link)
        return begins

    def passed(self, link: Link) -> None:
        self._passed.append((link.position, link.count))

    def forget(self, link: Link) -> None:
        del self._passed[:-1]

    def locate(self, link: Link, sample: int) -> tuple[int, float]:
        points = self._passed or [(link.position, link.count)]
        index = bisect_right(points, (sample, NEVER))
        position, count = points[max(0, index - 1)]
        step = link.step
        if 0 < index < len(points) and points[index][1] - count > 64:
            step = (points[index][0] - position) / (points[index][1] - count)
        whole = self._whole(link, (sample - position) / step)
        return count + whole + link.layout.delay, position + whole * step - sample

    def _resolve(self, link: Link, sample: int) -> None:
        symbols = (sample - link.position) / link.step
        whole = self._whole(link, symbols)
        if link.layout.steer_clock:
            self._trainings = min(self._trainings + 1, AVERAGED)
            self._place -= link.mark_lag
            whole, link.mark_lag = whole + link.mark_lag, 0
            self._place += (symbols - whole - self._place) / self._trainings
        insort(self._outputs, max(link.delivered, link.count + whole + link.layout.delay))

    def _whole(self, link: Link, symbols: float) -> int:
        """A symbol's own samples belong to it. Once the clock runs free, the nearest ones do."""
        free = link.layout.steer_clock and link.status().resampling
        return floor(
            symbols
            + (0.499 - self._place if free or link.layout.sps != link.layout.input_sps else 1e-9)
        )

    def _update(self, link: Link) -> None:
        self.next_sample = (
            self._samples[0] - ceil(2 * link.layout.input_sps) if self._samples else NEVER
        )
        self.next_output = self._outputs[0] if self._outputs else NEVER
        self.waiting = bool(self._samples or self._outputs)
