"""Counts the symbols from one training to the next, while the clock is free.

Frames of one length are a clock in themselves. In a moving channel they are a better one than the
engine's loop, which takes fading for drift, so there they steer in its place.
"""

from math import floor

from pucg.engine.interface import Status
from pucg.receivers.cadence import Cadence
from pucg.receivers.link import Link
from pucg.receivers.phases import can_check

# Trainings over which the place of a mark within its symbol is averaged.
AVERAGED = 3
# Symbols within which a mark is taken to come one frame after the last.
IN_STEP = 0.75
# Symbols by which the marks may lie off their outputs before the count is given up.
FURTHEST = 2.5
# The steering is a line fitted to so many marks: at first, or when they are out of step; at most.
FEWEST_FITTED, MOST_FITTED = 6, 48
# Frames for which the marks steer after the channel was last seen to move.
PATIENCE = 16
# The error power of a frame that has failed, over the squared spacing. Any outputs give a sixth.
FAILED_ERROR = 0.14


class Frames:
    def __init__(self, sps: float) -> None:
        self._cadence = Cadence(sps)
        self._place = self._home = 0.0  # how far into its symbol a mark lies, and is to be kept
        self._trainings = self._fitted = self._steering = 0
        self._last = self._spacing = 0  # in outputs: the last mark, and from the one before it
        self._lags: tuple[int | None, int | None] = None, None  # that the last trainings showed
        self._in_step = self._close_call = self._unbroken = False  # of the last frame
        self._corrected = self._slipped = False  # the spacing; the count of the symbols

    def whole(self, link: Link, symbols: float) -> int:
        """A symbol's own samples belong to it. Once the clock may drift, the nearest ones do."""
        layout = link.layout
        free = layout.steer_clock and (link.status().resampling or link.following)
        return floor(
            symbols + (0.499 - self._place if free or layout.sps != layout.input_sps else 1e-9)
        )

    def follow(self, link: Link, sample: int) -> int:
        """Outputs from the engine's to this mark's."""
        frames = self._cadence.add(sample)
        self._heed_lag(link)
        spacing = self._spacing
        symbols = (sample - link.position) / link.step
        # A drifting mark moves a sample at a time, which at two a symbol is as near to the next
        # symbol as to its own. Frames of one length settle that.
        whole = self._last + frames * self._spacing - link.count
        in_step = abs(symbols - whole - self._place) < IN_STEP
        in_step |= self._cadence.even and self._steering > 0
        # If the clock is far out, the count is given up before the training leaves the filter.
        astray = abs(self._place) > min(FURTHEST, max(1, link.layout.delay / 2))
        self._in_step = in_step = in_step and not astray
        if not in_step:
            if astray or not link.following:
                self._place, self._trainings = 0.0, 0
            whole = self.whole(link, symbols)
        miss = symbols - whole - self._place
        self._close_call = not in_step and abs(miss) > 1 - IN_STEP
        self._trainings = min(self._trainings + 1, AVERAGED)
        self._place += miss / self._trainings
        if self._trainings == 1:
            self._home, self._fitted = self._place, 0
        self._spacing = round((link.count + whole - self._last) / frames)
        self._last = link.count + whole
        self._slipped |= self._cadence.even and self._spacing != spacing
        return whole

    def _heed_lag(self, link: Link) -> None:
        lag, self._lags = link.mark_lag, (self._lags[1], link.seen_lag)
        link.mark_lag, link.seen_lag = 0, None
        self._place -= lag
        self._last += lag
        if lag and (self._unbroken or not self._in_step):
            self._spacing, self._corrected = self._spacing + lag, True
            self._slipped |= self._cadence.even and (self._in_step or not self._unbroken)

    def begin(self, link: Link) -> None:
        """At the output that begins a training."""
        status = link.status()
        self._steering = PATIENCE if status.moving else max(0, self._steering - 1)
        if self._cadence.even and self._spacing > 1:
            if length := self._new_length(link, status):
                self._slipped |= length != self._spacing
                self._spacing, self._lags, self._in_step = length, (None, None), True
                self._fitted, self._steering, link.step = 0, PATIENCE, self._cadence.gap / length
            if self._in_step and self._steering:
                self._steer(link)
        # A clock that may drift leaves some doubt as to which symbol a sample belongs to. But in a
        # moving channel the decisions may slip too, so there a mark that is clear is believed.
        proved = self._cadence.even and self._in_step and self._spacing == self._cadence.proved
        link.believes_mark = status.moving and (proved or not (self._close_call or link.unbroken))
        if self._slipped and link.established:
            link.news.append("ambiguous")
        self._slipped, self._corrected, self._unbroken = False, False, link.unbroken

    def _new_length(self, link: Link, status: Status) -> int | None:
        """Marks fit several lengths, each with its own clock error. The trainings choose."""
        earlier, lag = self._lags
        if self._steering and self._corrected:
            return self._spacing
        if self._steering and self._in_step and lag and lag == earlier:
            return self._spacing + lag
        if self._unbroken and earlier == lag == 0:
            self._cadence.proved = self._spacing
        failed = status.mse > FAILED_ERROR * link.layout.geometry.cell or (
            status.moving and lag != 0
        )
        guess = self._cadence.next_guess(failed and link.may_learn and can_check(link))
        return None if guess == self._spacing else guess

    def _steer(self, link: Link) -> None:
        symbols = (self._cadence.sample - link.position) / link.step
        late = symbols + link.count - self._last - self._home
        n = FEWEST_FITTED if abs(late) > IN_STEP else self._fitted + 1
        n = self._fitted = min(max(n, FEWEST_FITTED), MOST_FITTED)
        share = late / (n * (n + 1) * self._spacing)
        outputs = min(5 * self._spacing // 2, 2**30)  # enough to bridge a missed mark
        link.engine.lead_clock(link.step * (1 + 6 * share), (4 * n - 2) * share, outputs)
        link.step = link.status().step
