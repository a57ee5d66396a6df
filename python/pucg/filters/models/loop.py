"""A predistorter between two streams: x on its way out, and the feedback on its way in."""

from threading import Lock
from typing import NamedTuple

import numpy as np

from pucg.filters.models.adaptive import Queue
from pucg.filters.models.alignment import align
from pucg.filters.models.model import Model
from pucg.filters.models.predistorter import Predistorter, Report
from pucg.recording import Recording

# Samples of feedback for each update, and of x that are kept to find it in.
CAPTURE, KEPT = 2**14, 2**19
# Of x on each side of a capture, for the memory of the amplifier and the predistorter.
SLACK = 256


class Capture(NamedTuple):
    first: int  # the number of its first sample in the feedback
    samples: np.ndarray


class PredistortionLoop:
    """`send`, `take_feedback` and `update` may each run in a thread of their own.

    So the transmitter never waits for an update, nor for feedback that does not come.
    """

    def __init__(self, predistorter: Predistorter) -> None:
        self.predistorter, self.enabled, self.frozen = predistorter, True, False
        self._lock, self._x, self._gathered = Lock(), Queue(SLACK), Queue(0)
        self._model: Model | None = None
        self._sent = self._received = 0
        self._changed = 0  # the first sample of x that the present model drove
        self._lag = 0  # of the feedback's numbers behind those of x
        self._since_feedback = 0

    def send(self, x: np.ndarray) -> tuple[np.ndarray, Report | None]:
        """The drive, `predistorter.delay` samples late, and a report if the feedback has ceased."""
        model = self.predistorter.model if self.enabled else None
        with self._lock:
            if model is not self._model:
                self._model, self._changed = model, self._sent
            self._x.push(x)
            recent = self._x.samples[-len(x) - SLACK :]
            self._x.drop(max(0, len(self._x.samples) - KEPT))
            self._sent += len(x)
            ceased = self._since_feedback <= KEPT < self._since_feedback + len(x)
            self._since_feedback += len(x)
        start = SLACK - self.predistorter.delay
        drive = self.predistorter.drive(model, Recording.of(recent), start, len(x))
        return drive, Report("missing", f"none came for {KEPT} samples") if ceased else None

    def take_feedback(self, feedback: np.ndarray, ready: bool = True) -> Capture | None:
        """A capture, once there is one of the present drive and the caller is `ready` for it."""
        with self._lock:
            self._received, self._since_feedback = self._received + len(feedback), 0
            current = self.enabled and not self.frozen and self._model is self.predistorter.model
            fresh = self._received - (self._changed + self._lag + SLACK) if ready and current else 0
            self._gathered.push(feedback[-CAPTURE:])
            self._gathered.drop(max(0, len(self._gathered.samples) - max(0, min(fresh, CAPTURE))))
            if len(self._gathered.samples) < CAPTURE:
                return None
            capture = Capture(self._received - CAPTURE, self._gathered.samples.copy())
            self._gathered.drop(CAPTURE)
            return capture

    def snapshot(self) -> tuple[Recording, int]:
        """What is kept of x, and the number of its first sample. Take it with the capture."""
        with self._lock:
            return Recording.of(self._x.samples.copy()), self._sent - len(self._x.samples)

    def update(self, capture: Capture, x: Recording, first: int) -> Report | None:
        """None if there was nothing to learn from: x was silent, or had an earlier drive."""
        feedback, place = Recording.of(capture.samples), capture.first - self._lag - first
        expected = x.read(place, CAPTURE)
        if near := align(Recording.of(expected), feedback, CAPTURE // 2):
            place -= near.delay
        elif far := align(x, feedback, x.count):
            place = -far.delay
        elif 0 <= place <= x.count - CAPTURE and not expected.any():
            return None
        self._lag = capture.first - first - place
        if (near or far) and first + place < self._changed:
            return None
        start = min(max(0, place - SLACK), max(0, x.count - CAPTURE))
        sent = x.read(start, min(CAPTURE + 2 * SLACK, x.count - start))
        return self.predistorter.learn(sent, capture.samples)
