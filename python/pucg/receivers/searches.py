"""The phase that looks for a training which was not where it was said to be."""

from math import ceil

import numpy as np

from pucg.acquisition.detector import Detector
from pucg.acquisition.fit import USUAL_OFFSET, fit_length
from pucg.engine.interface import STIR, Target
from pucg.receivers.link import Link
from pucg.receivers.phases import Phase, Start, State, Training, looked_back

LONGEST_INTERVAL = 2048


class Seeking(Phase):
    state, target, tracks = State.WAITING, Target.NONE, False

    def __init__(self, link: Link, start: Start) -> None:
        layout = link.layout
        marker = link.training[: fit_length(layout, len(link.training))]
        reach = USUAL_OFFSET if link.max_offset is None else link.max_offset
        self.detector = Detector(
            marker, layout.sps, min(reach, 64 / len(marker)) if link.carrier else 0
        )
        # In outputs: how long after its start a training can be seen.
        self.lag = ceil((self.detector.reach + self.detector.look_ahead) / layout.sps) + 1
        self.searched = max(start.output - layout.delay, link.count - looked_back(link))
        self.interval, self.history = 32, LONGEST_INTERVAL + 2 * self.lag + looked_back(link)
        self.due = max(link.count, self.searched + self.lag)
        if link.may_learn:
            link.engine.write_taps(np.zeros(layout.size, layout.dtype), 0)

    def notice(self, link: Link, flags: int) -> Phase:
        if flags & STIR:
            self.interval, self.due = 32, min(self.due, link.count + 64)
        return self

    def review(self, link: Link) -> Phase:
        layout, detector = link.layout, self.detector
        now = link.estimate()
        while link.may_learn and link.count - self.searched >= self.lag:
            count = min(link.count - self.searched, detector.longest_frame // layout.sps)
            then = now.after(self.searched - link.count)
            found = detector.search(
                link.stretch(then.position).read(then, 0, count * layout.sps), 0
            )
            if isinstance(found, int):
                self.searched += max(1, found // layout.sps)
                continue
            first = self.searched + found.first_path // layout.sps + layout.delay
            if found.confirmed and first + len(link.training) > link.count - self.lag:
                timing = now.after(first - link.count)._replace(taps=None, weight=0)
                link.start(timing, first)
                link.news.append("training")
                return Training(link, Start(first, timing.position), tracks=False)
            self.searched += found.start // layout.sps + detector.paths
        self.searched = max(self.searched, link.count - self.lag)
        self.due = link.count + self.interval
        self.interval = min(self.interval * 5 // 4, LONGEST_INTERVAL)
        return self
