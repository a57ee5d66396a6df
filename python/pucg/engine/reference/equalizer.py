"""The equalizer's loop: level, clock, filter, decisions, carrier, lock and learning."""

from copy import deepcopy
from math import isfinite, tau

import numpy as np

from pucg.engine.interface import LULL, RESTART, STIR, Estimate, Layout, Target
from pucg.engine.reference.adapter import Adapter, filtered, scrubbed
from pucg.engine.reference.carrier import Carrier, doubtful_variance
from pucg.engine.reference.channel import ChannelTracker, can_track
from pucg.engine.reference.clock import Clock, lag_of, place_of
from pucg.engine.reference.fallback import Fallback, Kept
from pucg.engine.reference.interpolator import Interpolator
from pucg.engine.reference.level import Level
from pucg.engine.reference.lines import Lines, energy, longest_block
from pucg.engine.reference.score import Outputs, Score
from pucg.engine.reference.screen import Screen
from pucg.settings import tuning as t
from pucg.settings.algorithms import Algorithm, ExactCG
from pucg.settings.tuning import FRAME, GROUP


class EqualizerLoop:
    """Implements pucg.engine.interface.EqualizerEngine."""

    kernel = "numpy"

    def __init__(self, layout: Layout, algorithm: Algorithm) -> None:
        self.layout, self.geometry = layout, layout.geometry
        self.interpolator = None if layout.pulse is None else Interpolator(layout.pulse)
        self.adapter, self.method = Adapter(layout.size, layout.dtype), Algorithm
        self.tracker: ChannelTracker | None = None  # while it is awake
        # Variances of the phase: one that no decision notices, and one that makes a slip plausible.
        self.harmless = t.HARMLESS_PHASE * self.geometry.cell / self.geometry.power / tau**2
        self.doubtful = doubtful_variance(self.geometry.symmetry)
        self.images = np.zeros(layout.inputs, layout.dtype)
        self.configure(algorithm)
        self.start(Estimate(0.0, layout.input_sps))

    def configure(self, algorithm: Algorithm) -> None:
        tuned = isinstance(algorithm, ExactCG) and algorithm.forgetting is None
        self.may_track = tuned and can_track(self.layout)
        if not self.may_track:
            self._stop_tracking()
        self.method = type(algorithm)
        self.adapter.configure(algorithm, self.layout)

    def start(self, estimate: Estimate) -> None:
        layout = self.layout
        self.lines = Lines(layout, longest_block(layout.size) + 2 * t.CHANNEL_SPAN)
        self.level, self.clock = Level(layout.inputs, estimate), Clock(layout, estimate)
        self.screen = Screen(layout.span, layout.inputs, layout.dtype)
        self.carrier = Carrier(estimate.phase, estimate.frequency, estimate.ramp, estimate.span)
        self.score, self.fallback = Score(layout, estimate.snr), Fallback()
        self.outputs = Outputs(layout.dtype)
        # The outputs' forward parts, and their errors before the carrier.
        self.forward, self.biases = np.zeros((2, FRAME), layout.dtype)
        self.count, self.target = 0, int(Target.NONE)
        self.rested = 0  # the output from which the tracker may wake
        self.adapting, self.holding = False, estimate.hold
        self.frozen_rotor = self._rotors(1)[0]
        self.adapter.taps[self.lines.shown] = (
            0 if estimate.taps is None else self._typed(estimate.taps)
        )
        self._restart(estimate.weight)
        if self.holding:
            self._keep(0)

    def _restart(self, weight: float) -> None:
        self.adapter.restart(weight)
        self.tracker, self.fresh = None, True

    def _stop_tracking(self) -> None:
        if self.leading:
            self.adapter.taps = self.lead.copy()
            self.adapter.restart(t.ANCHOR * self.layout.size)
        self.tracker = None

    def _typed(self, values: np.ndarray) -> np.ndarray:
        return (values if self.layout.dtype.kind == "c" else values.real).astype(self.layout.dtype)

    def _rotors(self, count: int) -> np.ndarray:
        return self._typed(self.carrier.rotors(self.count % GROUP, count))

    @property
    def leading(self) -> bool:
        return self.tracker is not None and self.tracker.leading

    @property
    def lead(self) -> np.ndarray:
        return self.tracker.taps if self.tracker and self.tracker.leading else self.adapter.taps

    @property
    def fades(self) -> bool:
        return self.tracker is not None and self.tracker.hurried

    @property
    def moving(self) -> bool:
        return self.adapter.learner.hurried or self.fades

    def status(self) -> tuple:
        score, clock = self.score, self.clock
        return (
            self.carrier.frequency,
            score.mse,
            score.locked,
            self.holding,
            self.moving,
            clock.resampling,
            clock.position,
            clock.step,
            score.snr,
            score.total,
        )

    def estimate(self, kept: bool) -> tuple:
        old, slot = self.fallback.kept if kept else None, self.count % GROUP
        carrier = old.carrier_at(self.count - slot) if old else self.carrier
        offsets, gains, _ = zip(*(old.level if old else self.level.settings), strict=True)
        return (
            *(self.clock.position, self.clock.step, self.clock.resampling),
            *(carrier.phase + carrier.frequency * slot, carrier.frequency, carrier.ramp),
            *(
                np.array(gains),
                np.array(offsets, complex),
                (old.taps if old else self.lead)[self.lines.shown].astype(complex),
            ),
            t.ANCHOR * self.layout.size,
            self.score.snr,
        )

    def turn_carrier(self, phase: float) -> None:
        self.carrier.phase += phase
        self.fallback.turn(phase)

    def cancel_image(self, index: int, share: complex) -> None:
        self.images[index] = self._typed(np.array(share))

    def lead_clock(self, step: float, catching_up: float, outputs: int) -> None:
        self.clock.lead(step, catching_up, outputs)

    def _user_scales(self, count: int = 1) -> np.ndarray:
        """Users see the taps with the gains, and with the carrier that they last adapted under."""
        rotors = self._rotors(count) if self.adapting else np.full(count, self.frozen_rotor)
        gains = np.array([*(setting.gain for setting in self.level.settings), 1])[
            self.lines.sources
        ]
        return np.where(self.lines.sources < self.layout.inputs, rotors.conj()[:, None] * gains, 1)

    def _shown_taps(self, count: int) -> np.ndarray:
        broken = self.layout.guard and not isfinite(energy(self.lead))
        return self._typed(self._user_scales(count) * (0 if broken else self.lead))[
            :, self.lines.shown
        ]

    def read_taps(self) -> np.ndarray:
        return self._shown_taps(1)[0]

    def write_taps(self, taps: np.ndarray, weight: float) -> None:
        self.adapter.taps[self.lines.shown] = taps / self._user_scales()[0, self.lines.shown]
        self._restart(weight)
        self.fallback, self.holding = Fallback(), False
        self.clock.forget_place()

    @np.errstate(all="ignore")
    def equalize(
        self,
        x: np.ndarray,
        first: int,
        end: int,
        until: int,
        known: np.ndarray | None,
        known_at: int,
        target: int,
        adapt: bool,
        track_carrier: bool,
        track_clock: bool,
        symbols: np.ndarray,
        error: np.ndarray | None,
        taps: np.ndarray | None,
        at: int,
        count: int,
    ) -> tuple[int, int, float, float]:
        done, flags, staged = 0, 0, 0
        while done < count and not flags:
            if not staged:
                staged = min(
                    count - done, FRAME - self.count % FRAME, self.clock.outputs_before(end, until)
                )
                if not staged:
                    break
                self._begin_stretch(target, adapt)
                self._stage(x, first, staged)
            made = self._step_length(staged)
            part, slots = (
                slice(at + done, at + done + made),
                slice(self.count % FRAME, self.count % FRAME + made),
            )
            if taps is not None:
                taps[part] = self._shown_taps(made)
            self._make_outputs(slots, None if known is None else known[known_at + done :][:made])
            shown, decisions = self.outputs.symbols[slots], self.outputs.decisions[slots]
            symbols[part] = self._shown(shown)
            if error is not None:
                error[part] = self._shown((decisions - shown) * (target != Target.NONE))
            done, staged = done + made, staged - made
            flags = self._after_outputs(made, track_carrier, track_clock)
        return done, flags, self.clock.position, self.clock.step

    def _shown(self, values: np.ndarray) -> np.ndarray:
        values = values.real if self.layout.offset else values
        return scrubbed(values) if self.layout.guard else values

    def _begin_stretch(self, target: int, adapt: bool) -> None:
        adapting, known = adapt and target != Target.NONE, target == Target.KNOWN
        if adapting != self.adapting:
            self.frozen_rotor = self._rotors(1)[0] if self.adapting else self.frozen_rotor
            self.adapting = adapting
            self.adapter.drop()
        if known and self.holding:  # they overrule the kept state, which may lie otherwise
            self.fallback, self.holding = Fallback(), False
        astray = not self.score.locked or self.score.unclear
        if known and self.target == Target.DECISION and self.tracker and astray:
            self.tracker.doubt()
        self.target = target
        self.learning = (
            adapting and not self.holding and (known or self.score.varied or not self.layout.guard)
        )
        # Until the memory has had time to tell, the channel may be moving.
        if self.learning and self.fresh:
            self.fresh, self.tracker = (
                False,
                ChannelTracker(self.layout) if self.may_track else None,
            )
        self.score.targets.add(target)

    def _stage(self, x: np.ndarray, first: int, outputs: int) -> None:
        clock, sps, at = self.clock, self.layout.sps, self.clock.sample - first
        if self.interpolator and clock.resampling:
            x = self.interpolator.read(
                x[:, at + 1 - clock.half_width :], clock.fraction, clock.fixed_step, outputs * sps
            )
        else:
            x = x[:, at : at + outputs * sps]
        rows = [self.level.condition(index, row) for index, row in enumerate(x)]
        if self.images.any():
            rows = [
                row - np.einsum("n,->n", row.conj(), image)
                for row, image in zip(rows, self.images, strict=True)
            ]
        if self.layout.guard:
            rows = [
                self.screen.check(index, row, self.count % FRAME, sps)
                for index, row in enumerate(rows)
            ]
        self.lines.forward.stage(np.array(rows))

    def _step_length(self, most: int) -> int:
        """Outputs until anything may change."""
        adapter, slot = self.adapter, self.count % FRAME
        if adapter.filled == 0:
            # While the tracker leads, the direct form is only its rival.
            adapter.open(
                max(
                    adapter.learner.block_length() if self.adapting else FRAME,
                    GROUP if self.leading else 1,
                ),
                slot % GROUP,
            )
        period = (
            1 if self.carrier.every_symbol else self.tracker.interval if self.tracker else GROUP
        )
        return min(
            most, adapter.length - adapter.filled, period - slot % period, self.screen.room(slot)
        )

    def _make_outputs(self, slots: slice, given: np.ndarray | None) -> None:
        lines, taps, count = self.lines, self.lead, slots.stop - slots.start
        lines.forward.advance(count)
        rotors, aimed = self._rotors(count), self.target != Target.NONE
        raw = filtered(lines.forward.regressors(count), taps[: lines.forward_size])
        self.forward[slots], decisions = _times(raw, rotors.conj()), np.zeros_like(raw)
        known = np.zeros(count, bool) if given is None else ~np.isnan(given.real)
        # With feedback, each output needs the decision before it.
        for part in (
            [slice(k, k + 1) for k in range(count)] if self.layout.feedback_taps else [slice(None)]
        ):
            if self.layout.feedback_taps:
                raw[part] += filtered(lines.feedback.regressors(1), taps[lines.forward_size :])
            if aimed:
                unbiased = _times(raw[part], rotors[part].conj()) / self.score.model.gain
                decisions[part] = self._typed(self.geometry.decide(unbiased))
            if given is not None:
                np.copyto(decisions[part], given[part], where=known[part])
            if self.layout.feedback_taps:
                lines.feedback.stage(_times(decisions[part], rotors[part])[None])
                lines.feedback.advance(1)
        outputs, symbols = self.outputs, _times(raw, rotors.conj())
        means = self.score.expected(symbols, decisions, known) if aimed else decisions
        outputs.symbols[slots], outputs.decisions[slots] = symbols, decisions
        outputs.means[slots], outputs.known[slots] = means, known
        # The paper's algorithms learn from hard decisions, as they do there. Turning the target
        # instead of the input keeps the shift structure of u.
        turned = _times(
            means if self.method is ExactCG or self.layout.offset else decisions, rotors
        )
        self.biases[slots], direct = turned - raw, raw
        if self.tracker:
            other = filtered(
                lines.regressors(count), self.adapter.taps if self.leading else self.tracker.taps
            )
            own, direct = (raw, other) if self.leading else (other, raw)
            decided = _times(decisions, rotors)
            self.tracker.observe(slots.start % GROUP, decided, decided - own, decided - direct)
        self.adapter.record(turned, turned - direct)
        if self.carrier.every_symbol and aimed and energy(symbols) < t.JOLT * self.geometry.power:
            self._correct_carrier(slots)

    def _correct_carrier(self, slots: slice) -> None:
        score, means, count = self.score, self.outputs.means[slots], slots.stop - slots.start
        along = complex(np.vdot(means, self.outputs.symbols[slots] - means)) * score.phase_slope
        information = score.phase_information(count, int(self.outputs.known[slots].sum()))
        each, first = score.phase_information(1, 0), slots.start % GROUP
        self.carrier.correct(
            along.imag,
            along.real * self.leading,
            information,
            each,
            self.doubtful / 4,
            first,
            count,
        )

    def _after_outputs(self, made: int, track_carrier: bool, track_clock: bool) -> int:
        self.count += made
        self.clock.advance(made)
        count, tracker, flags = self.count, self.tracker, self.screen.passed(self.count)
        if self.adapter.filled == self.adapter.length:
            self._close_block()
        due = (
            tracker
            and count % tracker.interval == 0
            and self.learning
            and self.screen.clean_since(count - 2 * GROUP)
        )
        if tracker and due and not tracker.advance(self.lines.forward, self.carrier.frequency):
            self.tracker = ChannelTracker(self.layout)
        if count % GROUP == 0:
            self._end_group(track_carrier)
        return flags | (self._end_frame(track_clock) if count % FRAME == 0 else 0)

    def _close_block(self) -> None:
        block, learner = self.adapter.close(self.lines, self.count), self.adapter.learner
        if not self.learning or not self.screen.clean_since(self.count - block.count):
            return
        # Unclear decisions say little about lag, and a short memory would only chase their noise.
        unit = max(self.layout.size, t.FEWEST_TUNED_TAPS)
        block.least_memory = self.score.weakness * t.LONGEST_MEMORY * unit
        block.negligible = t.NEGLIGIBLE_SYMBOL_ERROR * self.geometry.cell / self.geometry.power
        # An error far above the recent one is a disturbance, until it has lasted.
        error, usual = (
            energy(block.errors),
            (t.RISEN_ERROR * block.count + GROUP) * self.score.noise,
        )
        if self.layout.guard and not error < usual and not self.leading:
            block.weight = usual / error
            if not block.weight > (0 if learner.block_length() else 0.1):
                return
        learner.learn(block, self.adapter.taps)

    def _end_group(self, track: bool) -> None:
        first, power, outputs = (self.count - GROUP) % FRAME, self.geometry.power, self.outputs
        group, aimed = slice(first, first + GROUP), self.target != Target.NONE
        errors = outputs.symbols[group] - outputs.decisions[group]
        whole = energy(errors.real if self.layout.offset else errors) / GROUP if aimed else power
        error = energy(errors.real) / GROUP if aimed and self.geometry.dimensions == 1 else whole
        turn = float(np.vdot(outputs.means[group], outputs.symbols[group]).imag)
        tracked = track and aimed and self.layout.dtype.kind == "c"
        # Also false for a NaN. Such a group says nothing about the phase.
        if tracked and whole < 2 * power and not self.carrier.every_symbol:
            if self.tracker and self.fades:
                self.carrier.lean(self.tracker.rotation)
            self._correct_carrier(group)
        information = self.score.phase_information(1, 0)
        self.carrier.end_group(tracked, self.leading and self.learning, information, self.harmless)
        self.score.end_group(whole, error, turn / (power * GROUP), self.moving)
        if self.tracker and self.learning:
            self.tracker.end_group(self.moving)

    def _end_frame(self, track_clock: bool) -> int:
        layout, score = self.layout, self.score
        flags = score.end_frame(self.outputs, bool(self.carrier.covariance[0, 0] > self.doubtful))
        sound = self.screen.clean_since(self.count - FRAME) and self.target != Target.NONE
        for index, x in enumerate(self.lines.forward.last(FRAME * layout.sps).T):
            if layout.guard:
                self.screen.follow(index, energy(x) / len(x))
            if (
                self.level.measure(
                    index,
                    complex(x.mean()),
                    energy(x) / len(x),
                    sound and score.locked,
                )
                and not score.locked
            ):
                flags |= STIR
        self.screen.end_frame(self.count)
        telling = sound and score.varied and not self.holding and score.telling
        led = self.clock.count_led_frame()
        if layout.steer_clock and telling:
            self._steer_clock(track_clock and not led)
        else:
            self.clock.coast()
        if self.learning and self.may_track:
            jitters = bool(4 * self.carrier.noises[0] * GROUP > self.harmless)
            if not self.tracker:
                wakes = self.moving and self.count >= self.rested
                self.tracker = ChannelTracker(layout) if wakes else None
            elif not self.tracker.end_frame(self.moving, jitters):
                self.rested = self.count + t.TRACKER_REST * self.moving
                self._stop_tracking()
        if not layout.guard or not self.adapting:
            return flags
        # In a gap, decisions follow any offset and would swell it.
        if telling and not score.jolted:
            self.level.follow_offset(
                complex(self.biases.mean()),
                score.noise / FRAME,
                self.lead[: self.lines.forward_size],
            )
        return flags | self._keep_or_go_back()

    def _steer_clock(self, track: bool) -> None:
        regressors = self.lines.forward.regressors(
            GROUP if self.clock.frames >= t.HOME_FRAMES else FRAME
        )
        place = place_of(self.layout, regressors, self.lead[: self.lines.forward_size])
        outputs, score, power = self.outputs, self.score, self.geometry.power
        lag = lag_of(outputs.symbols, outputs.means, self.forward, self.layout) / power
        if isfinite(place):
            self.clock.locate(place)
        if track and isfinite(lag):
            self.clock.steer(
                lag, score.mse / power, score.tap_clarity, score.share, self.moving, self.leading
            )
        else:
            self.clock.coast()

    def _keep_or_go_back(self) -> int:
        """When lock goes in a still channel, the kept state waits for its signal, at any level."""
        score, level, flags = self.score, self.level, 0
        if self.holding:
            self._hold_carrier()
        self.holding &= not score.locked
        if score.locked:
            self._keep(score.gained)
        else:
            self.fallback.after_bad_frame()
        kept = self.fallback.kept
        lost = score.refuted and self.target == Target.DECISION and kept is not None and kept.still
        if (lost and not self.holding) or (score.refuted and not isfinite(energy(self.lead))):
            flags = self._go_back(kept, lost)
        elif self.adapter.learner.wound_up(level.recent[0].variance * level.settings[0].gain ** 2):
            self._restart(t.ANCHOR * self.layout.size)
            flags = RESTART
        for index, setting in enumerate(kept.level if kept and self.holding else ()):
            before = level.settings[index].gain
            level.restore(index, setting)
            self.screen.rescale(index, (level.settings[index].gain / before) ** 2)
        return flags

    def _keep(self, evidence: float) -> None:
        def describe() -> Kept:
            carrier, level = deepcopy(self.carrier), [*self.level.settings]
            return Kept(
                self.lead.copy(), carrier, level, self.count, self.clock.step, not self.leading
            )

        self.fallback.after_good_frame(evidence, describe)

    def _hold_carrier(self) -> None:
        """The phase is free to find the signal, but only at the symmetry nearest the kept one."""
        assert self.fallback.kept
        kept, symmetry = self.fallback.kept.carrier_at(self.count), self.geometry.symmetry
        self.carrier.phase -= round((self.carrier.phase - kept.phase) * symmetry) / symmetry
        # With all the doubt of a new start, once past the outputs that the first estimate saw.
        if self.score.refuted and self.count > self.carrier.span:
            self.carrier = Carrier(self.carrier.phase, kept.frequency, kept.ramp)

    def _go_back(self, kept: Kept | None, hold: bool) -> int:
        self.holding, self.adapter.taps[:] = hold, kept.taps if kept else 0
        self._restart(t.ANCHOR * self.layout.size if kept else 0)
        if not kept:
            return RESTART
        self.fresh = not hold  # it holds only in a still channel
        self.carrier = kept.carrier_at(self.count)
        self.clock.return_to(kept.step)
        quiet = self.level.recent[0].variance < t.LULL_ON_DECISIONS * kept.level[0].usual.variance
        return LULL if hold and quiet else RESTART


def _times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Not by NumPy's own product, which may round a short array's ends differently."""
    return np.einsum("n,n->n", a, b)
