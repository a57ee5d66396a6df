"""Recovers the symbols from before a search found their signal, by running in reversed time."""

from math import floor

import numpy as np

from pucg.engine.interface import NEVER, EqualizerEngine
from pucg.frontend.history import History
from pucg.settings.tuning import FRAME
from pucg.tracking.attempt import Found
from pucg.tracking.driver import Driver, look_back
from pucg.tracking.link import Link
from pucg.tracking.reference import Reference


def run_backwards(link: Link, engine: EqualizerEngine, found: Found, earliest: int) -> np.ndarray:
    """The outputs before a lock, as far back as lock holds. `engine` is a spare one."""
    driver, layout, estimate = link.driver, link.layout, found.estimate
    if found.output <= earliest or layout.feedback_taps:
        return np.zeros(0, layout.dtype)
    assert found.estimate.taps is not None
    # It starts inside the window, so that it is in lock by the time it leaves.
    turning = min(driver.count - layout.span, found.output + (driver.count - found.output) * 3 // 4)
    estimate, end = estimate.after(turning - found.output), floor(driver.position)
    mirrored = History(layout.inputs, layout.dtype, look_back(layout, 0))
    mirrored.append(list(driver.samples.view(driver.samples.first, end)[:, ::-1]), mirrored.first)
    oldest = estimate.position - (layout.forward_taps - 1) * estimate.step / layout.sps
    trial, data, last = (
        Driver(layout, engine, mirrored, NEVER),
        Reference(np.zeros(0)),
        None,
    )
    taps = found.estimate.taps.reshape(layout.inputs, -1)[:, ::-1].ravel()
    trial.start(
        estimate._replace(position=end - 1 - oldest, frequency=-estimate.frequency, taps=taps),
        0,
    )
    edge = held = turning + 1 - found.output
    while last != trial.count < held + 4 * FRAME:
        last = trial.count
        trial.run(
            min(turning + 1 - earliest, last + 4 * FRAME),
            data,
            True,
            link.options.carrier,
        )
        if trial.count > edge and not trial.status().locked and held > edge:
            held = trial.count
            break
        held = max(edge, trial.count) if trial.status().locked else held
    return trial.outputs(edge, held)[::-1]
