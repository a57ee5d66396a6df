"""Turns positions in the input into outputs, however the clock has drifted."""

from bisect import bisect_right, insort
from math import ceil

from pucg.engine.interface import NEVER
from pucg.receivers.frames import Frames
from pucg.receivers.link import Link


class Marks:
    """The starts of trainings: input samples until the engine is near, and then outputs."""

    def __init__(self, sps: float) -> None:
        self._samples: list[int] = []
        self._outputs: list[int] = []
        self.waiting = False
        self.next_sample = self.next_output = NEVER  # where the engine must stop for them
        self._frames = Frames(sps)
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
            if link.layout.steer_clock:
                self._frames.begin(link)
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
        whole = self._frames.whole(link, (sample - position) / step)
        return count + whole + link.layout.delay, position + whole * step - sample

    def _resolve(self, link: Link, sample: int) -> None:
        if link.layout.steer_clock:
            whole = self._frames.follow(link, sample)
        else:
            whole = self._frames.whole(link, (sample - link.position) / link.step)
        insort(self._outputs, max(link.delivered, link.count + whole + link.layout.delay))

    def _update(self, link: Link) -> None:
        self.next_sample = (
            self._samples[0] - ceil(2 * link.layout.input_sps) if self._samples else NEVER
        )
        self.next_output = self._outputs[0] if self._outputs else NEVER
        self.waiting = bool(self._samples or self._outputs)
