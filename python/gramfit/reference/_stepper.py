"""The steps of SGD, wherever the batches come from."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from gramfit._arrays import Floats
from gramfit._errors import DivergenceError
from gramfit._options import Schedule
from gramfit.reference._algebra import whitener_of
from gramfit.reference._model import Model
from gramfit.reference._result import Result, after_run
from gramfit.reference._rows import Rows, squares


class Stepper:
    """The recursion g = AᵀW(Aw − y) + fraction·l2·Dw, w ← w − rate·g, and the sums of a round."""

    def __init__(self, model: Model, schedule: Schedule, like: Rows) -> None:
        """`like` are all the rows, or a sample of them."""
        self.schedule, self.like, self.penalty = schedule, like, model.penalty(like)
        self.w: Floats = like.zeros() + schedule.checked_init(like.a.shape[1], like.y.shape[1])
        self.rate = schedule.learning_rate or 0.0
        self.whitener: Floats | None = None  # if set, steps go along W·Wᵀ·g and are averaged
        self.steps, self.converged = 0, False
        self.log: list[tuple[Floats, float, float, float]] = []
        self.restart()

    def restart(self) -> None:
        self.w_sum, self.g_sum = np.zeros_like(self.w), np.zeros_like(self.w)
        self.loss_sum, self.fractions = np.zeros(self.w.shape[1]), 0.0

    def answer(self) -> Floats:
        return (
            self.w if self.whitener is None or not self.fractions else self.w_sum / self.fractions
        )

    def measure(self, batch: Rows, fraction: float) -> tuple[Floats, Floats]:
        """Return the batch's gradient and loss, and log them if a row of the history is due."""
        self.last = batch, fraction
        residuals = batch.a @ self.w - batch.y
        g, loss = batch.a.T @ residuals + fraction * self.penalty * self.w, squares(residuals)
        if self.schedule.record and self.steps == len(self.log) * self.schedule.record:
            objective = (loss.sum() + fraction * np.sum(self.penalty * self.w**2)) / 2
            self.log.append((self.answer(), float(np.vdot(g, g)), batch.score(loss), objective))
        return g, loss

    def run(self, batches: Iterable[tuple[Rows, float]], count: int | None = None) -> bool:
        """Take up to `count` steps. Return False if the run is over."""
        schedule = self.schedule
        for batch, fraction in itertools.islice(batches, count):
            g, loss = self.measure(batch, fraction)
            if schedule.learning_rate:
                self.watch(batch, float(loss.sum()))
            if schedule.gradient_tol is not None and np.vdot(g, g) <= schedule.gradient_tol:
                self.converged = True
                return False
            direction = g if self.whitener is None else self.whitener @ (self.whitener.T @ g)
            self.w = self.w - self.rate * direction
            self.rate *= schedule.decay
            self.w_sum += fraction * self.w
            self.g_sum += g
            self.loss_sum += loss
            self.fractions += fraction
            self.steps += 1
            if self.steps == schedule.max_iter:
                return False
        return True

    def watch(self, batch: Rows, loss: float) -> None:
        """Raise if the loss dwarfs the first one and the targets, at a rate that is unstable."""
        if self.steps == 0:
            self.first_loss = loss
        if not loss <= 1e6 * self.first_loss and not loss <= 1e6 * np.sum(batch.y**2):
            # A batch's trace bounds its curvature, and the longest rows make the largest trace.
            longest = np.sort(squares(self.like.a.T))[-self.schedule.batch_size :]
            trace = max(longest.sum(), np.sum(batch.a**2)) + self.penalty.max()
            if self.rate * trace > 2:
                raise DivergenceError(self.steps, 1 / trace)

    def run_at_fixed_rate(
        self, batches: Iterator[tuple[Rows, float]], rows: Rows, per_pass: float, length: int
    ) -> None:
        """Run rounds of doubling length until one's mean gradient promises under `tol` of the loss.

        `rows` give the curvature, and stand for `per_pass` batches.
        """
        if self.schedule.tol == 0 or self.schedule.gradient_tol is not None:
            self.run(batches)
            return
        floor = 1e-24 * squares(rows.y)
        while not self.converged and self.run(batches, length):
            passes = length / per_pass
            if length == self.steps:
                whitener = whitener_of(rows, self.penalty * self.fractions / passes)
            gain = squares(whitener.T @ self.g_sum / passes)
            self.converged = bool(all(gain <= self.schedule.tol * self.loss_sum / passes + floor))
            self.restart()
            length *= 2

    def result(self, model: Model, rows: Rows | None, *, complete: bool = False) -> Result:
        """`complete`: the run had a set length and reached it, which is no cause for a warning."""
        if not self.converged or self.schedule.gradient_tol is None:  # else w itself met the test
            self.w = self.answer()
        self.measure(*self.last)
        fit = Result(model, self.w, rows or self.last[0], whole=rows is not None)
        schedule = replace(self.schedule, tol=0) if complete else self.schedule
        return after_run(fit, "sgd", schedule, self.converged, self.steps, self.log)
