"""The receiver's I/Q imbalance, which adds a share of each input's conjugate to it.

The share is fitted to the errors of the decisions. A blind estimate, from the mean of x², would
take BPSK pilots, idle patterns and interferers for imbalance.
"""

import numpy as np

from pucg.engine.interface import NEVER
from pucg.engine.tools import make_data_matrix
from pucg.tracking.link import RECENT, Link

# The most outputs between two fits.
LONGEST_REST = 2**19
# Variances by which a share must stand out: chance reaches it once in 1e6 fits.
CLEAR = 14


class Imbalance:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.begin()

    def begin(self) -> None:
        """At the start, and after a search, whose result was tested with no correction."""
        layout = self._link.layout
        self._shares, self._rest = np.zeros(layout.inputs, complex), RECENT
        wanted = layout.guard and layout.geometry.dimensions == 2
        self.due = self._link.driver.count + 2 * RECENT if wanted else NEVER
        self._apply()

    def _apply(self) -> None:
        for index, share in enumerate(self._shares.tolist()):
            self._link.driver.engine.cancel_image(index, share)

    def review(self) -> None:
        link, since = self._link, max(self._link.lock.changed, self._link.driver.aimed_from)
        settled = link.lock.locked and link.driver.count > since + RECENT
        changed = settled and link.may_learn and link.options.adapt_after_training and self._fit()
        self._rest = RECENT if changed else min(16 * self._rest, LONGEST_REST)
        self.due = self._link.driver.count + self._rest

    def _fit(self) -> bool:
        driver, layout = self._link.driver, self._link.driver.layout
        then, outputs = (
            driver.estimate().after(-RECENT),
            driver.outputs(driver.count - RECENT, driver.count),
        )
        stretch = driver.stretch(then.position)
        assert then.taps is not None and then.gains is not None
        taps = then.taps[: layout.size - layout.feedback_taps].reshape(layout.inputs, -1)
        taps = taps * (then.gains / stretch.gains)[:, None]
        samples = stretch.behind(then, RECENT, range(layout.forward_taps))
        matrices = [make_data_matrix(row[None], layout.forward_taps, layout.sps) for row in samples]
        errors = (outputs - layout.geometry.decide(outputs)) * then.carrier(RECENT)
        # Least squares, less what a gain would explain: a real input is its own image.
        images = [x.times(row.conj()).conj() for x, row in zip(matrices, taps, strict=True)]
        own = [x.times(row) for x, row in zip(matrices, taps, strict=True)]
        fitted = np.array([*images, *own], complex).T
        gram = fitted.conj().T @ fitted
        inverse = np.linalg.inv(gram + (1e-6 * gram.trace().real + 1e-30) * np.eye(len(gram)))
        shares = (inverse @ (fitted.conj().T @ errors))[: layout.inputs]
        variances = inverse.diagonal().real[: layout.inputs] * np.vdot(errors, errors).real / RECENT
        clear = np.abs(shares) ** 2 > np.where(self._shares, CLEAR / 4, CLEAR) * variances + 1e-6
        self._shares += np.where(clear, shares, 0)
        self._apply()
        return bool(clear.any())
