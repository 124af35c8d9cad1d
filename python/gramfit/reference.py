"""The three solvers in plain numpy: the oracle of the tests and the baseline of the benchmarks.

The signatures are those of `gramfit`. Given a learning rate and a seed, the iterative solvers draw
the same batches and take the same steps; without one, they use the same methods and reach the same
answer. The arithmetic is ordinary float64. An option that is not mirrored raises
`NotImplementedError`.

>>> from gramfit import reference
>>> options = dict(learning_rate=1e-4, max_iter=10, tol=0, seed=7)
>>> source = gf.datasets.toboggan()
>>> np.allclose(reference.sgd(source, **options).params, gf.sgd(source, **options).params)
True
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gramfit._errors import (
    ConvergenceWarning,
    DivergenceError,
    RankWarning,
    UnavailableError,
    warn,
)
from gramfit._fields import Floats
from gramfit._fit import History
from gramfit._options import choice, integer, number
from gramfit._schedule import Schedule, default_sgd_tol
from gramfit.datasets import Source

__all__ = ["Result", "gradient_descent", "least_squares", "sgd"]

_EPS = float(np.finfo(np.float64).eps)


class _Rows(NamedTuple):
    """Rows times the roots of their weights, so that weighted sums are plain products."""

    root: Floats  # (n,)
    a: Floats  # (n, parameters): [1, terms]
    y: Floats  # (n, targets)
    y_shape: tuple[int, ...]  # of one row of y as it was given

    def take(self, index: Any) -> "_Rows":
        return _Rows(self.root[index], self.a[index], self.y[index], self.y_shape)

    def centred(self, columns: Floats) -> Floats:
        means = self.root @ columns / (self.root @ self.root or 1)
        return columns - np.outer(self.root, means)

    def score(self, rss: Floats) -> Any:
        """R² as scikit-learn defines it, averaged over the last axis, which is the targets'."""
        total = _squares(self.centred(self.y))
        return np.where(total > 0, 1 - rss / np.where(total > 0, total, 1), rss == 0).mean(axis=-1)


class _Model(NamedTuple):
    degree: int
    interactions: bool
    intercept: bool
    l2: float
    penalize_intercept: bool
    missing: str

    def design(self, X: Floats) -> Floats:
        """A = [1, terms], where each term is an earlier one times a feature."""
        n, p = X.shape
        terms: dict[tuple[int, ...], Any] = {(): np.ones(n)} if self.intercept else {}
        for power in range(1, integer("degree", self.degree, 0) + 1):
            crossed = itertools.combinations_with_replacement(range(p), power)
            for term in crossed if self.interactions else ((j,) * power for j in range(p)):
                terms[term] = X[:, term[-1]] * terms[term[:-1]] if power > 1 else X[:, term[0]]
        if not terms:
            raise ValueError("there is nothing to fit: no features, and intercept=False")
        return np.array(list(terms.values())).T

    def penalty(self, rows: _Rows) -> Floats:
        """The diagonal of l2·D, as a column."""
        diagonal = np.full((rows.a.shape[1], 1), number("l2", self.l2))
        if self.intercept and not self.penalize_intercept:
            diagonal[0] = 0
        return diagonal

    def read(self, X: Any, y: Any, weights: Any = None) -> _Rows:
        """Check the data. A dropped row stays in its place, as zeros."""
        if y is None:
            raise TypeError("y is required")
        y_shape = np.shape(y)[1:]
        X, y = _columns(X), _columns(y)
        w = np.ones((len(X), 1)) if weights is None else _columns(weights)
        if not len(X) == len(y) == len(w) > 0:
            raise ValueError(f"X, y and weights have {len(X)}, {len(y)} and {len(w)} rows")
        if choice("missing", self.missing, ("raise", "drop")) == "drop":
            gaps = np.isnan(np.hstack([X, y, w])).any(axis=1, keepdims=True)
            X, y, w = (np.where(gaps, 0, values) for values in (X, y, w))
        for name, values in {"X": X, "y": y, "weights": np.where(w < 0, np.nan, w)}.items():
            if not np.isfinite(values).all():
                row, column = np.argwhere(~np.isfinite(values))[0]
                raise ValueError(f"{name} has an invalid value at row {row}, column {column}")
        root, a = np.sqrt(w), self.design(X)
        if weights is not None or self.missing == "drop":
            a, y = root * a, root * y
        return _Rows(root[:, 0], a, y, y_shape)


class Result:
    """A fitted model, whose members mean what those of `gramfit.Fit` do.

    It keeps its training rows, and measures them when asked.

    Examples
    --------
    >>> from gramfit import reference
    >>> fit = reference.least_squares([1, 2, 3, 4], [1, 3, 2, 5])
    >>> fit.coef, round(fit.rss, 9), fit.rank
    (array([1.1]), 2.7, 1)
    """

    converged = True
    n_iter = 0
    history: History | None = None

    def __init__(self, model: _Model, w: Floats, rows: _Rows, *, whole: bool = True) -> None:
        """`whole`: the rows are all of the training data, and not just a batch."""
        self._model, self._w, self._rows, self._whole = model, w, rows, whole
        self.params = self._shaped(w)
        self.coef = self.params[int(model.intercept) :]
        self.intercept = self._shaped(w[0] if model.intercept else np.zeros(w.shape[1]))

    def predict(self, X: Any) -> Any:
        """Return the fitted values at X."""
        return self._shaped(self._model.design(_columns(X)) @ self._w)

    def score(self, X: Any, y: Any, weights: Any = None) -> float:
        """Return R² on (X, y) as scikit-learn defines it, averaged over the targets."""
        rows = self._model.read(X, y, weights)
        return float(rows.score(self._rss(rows)))

    def mse(self, X: Any, y: Any, weights: Any = None) -> float:
        """Return the mean squared error on (X, y), averaged over the targets."""
        rows = self._model.read(X, y, weights)
        return float(self._rss(rows).mean() / (rows.root @ rows.root))

    @property
    def rss(self) -> Any:
        """The weighted sum of squared training residuals."""
        return self._shaped(self._rss(self._training("rss")))

    @property
    def r2(self) -> Any:
        """R² on the training data; uncentred without an intercept, and NaN for a constant y."""
        rows = self._training("r2")
        total = _squares(rows.centred(rows.y) if self._model.intercept else rows.y)
        return self._shaped(1 - self._rss(rows) / np.where(total > 0, total, np.nan))

    @cached_property
    def rank(self) -> int:
        """The rank of the features, centred if there is an intercept."""
        z, _ = _standardise(self._training("rank").a, self._model.intercept)
        return int(np.linalg.matrix_rank(z)) - self._model.intercept

    @cached_property
    def singular_values(self) -> Floats:
        """Of the weighted features, centred if there is an intercept; the largest first."""
        rows = self._training("singular_values")
        features = rows.centred(rows.a[:, 1:]) if self._model.intercept else rows.a
        return np.asarray(np.linalg.svd(features[rows.root > 0], compute_uv=False), np.float64)

    def _rss(self, rows: _Rows) -> Floats:
        return _squares(rows.a @ self._w - rows.y)

    def _training(self, member: str) -> _Rows:
        if not self._whole:
            raise UnavailableError(f"{member} is not known after a run that kept no rows")
        return self._rows

    def _shaped(self, values: Floats) -> Any:
        """Drop the last axis, which runs over the targets, if y had none."""
        if self._rows.y_shape:
            return values
        return values[..., 0] if values.ndim > 1 else float(values[0])

    def _ran(self, schedule: Schedule, converged: bool, steps: int, log: list[Any]) -> "Result":
        self.converged, self.n_iter = converged, steps
        if schedule.record:
            params, norms, scores = map(np.array, zip(*log, strict=True))
            at = np.arange(len(log)) * schedule.record
            self.history = History(self._shaped(params), norms, scores, at)
        if not converged and (schedule.tol > 0 or schedule.gradient_tol is not None):
            warn(f"stopped after {steps:,} steps, short of the test", ConvergenceWarning)
        return self


def least_squares(
    X: Any,
    y: Any = None,
    *,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    l1: float = 0,
    positive: bool = False,
    missing: str = "raise",
    categorical: Any = None,
    cov_type: str = "classical",
    clusters: Any = None,
    lags: int | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Mirror `gramfit.least_squares` on arrays, by `numpy.linalg.lstsq` on standardised terms.

    Examples
    --------
    >>> from gramfit import reference
    >>> reference.least_squares([-1, 0, 1], [99, 100, 101], l2=2).params
    array([100. ,   0.5])
    """
    _refuse(l1=l1 or None, positive=positive, cov_type=cov_type != "classical")
    _refuse(clusters=clusters, lags=lags, categorical=categorical)
    _refuse(threads=threads, progress=progress)
    model = _Model(degree, interactions, intercept, l2, False, missing)
    rows = _with_weight(model.read(X, y, weights))
    w, determined = _solve(rows, model.penalty(rows), intercept)
    if not determined:
        warn("dependent or constant columns; the coefficients are of least norm", RankWarning)
    return Result(model, w, rows)


def gradient_descent(
    X: Any,
    y: Any = None,
    *,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    penalize_intercept: bool = False,
    learning_rate: float | None = None,
    init: Any = None,
    tol: float = 1e-12,
    gradient_tol: float | None = None,
    max_iter: int = 100_000,
    record: bool | int = False,
    missing: str = "raise",
    categorical: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Mirror `gramfit.gradient_descent` on arrays. The steps use the cached Gram.

    Examples
    --------
    >>> from gramfit import reference
    >>> reference.gradient_descent([100, 200, 300], [201, 401, 601]).params.round(8)
    array([1., 2.])
    """
    _refuse(categorical=categorical, threads=threads, progress=progress)
    schedule = Schedule.checked(learning_rate, init, tol, gradient_tol, max_iter, record)
    model = _Model(degree, interactions, intercept, l2, penalize_intercept, missing)
    rows = _with_weight(model.read(X, y, weights))
    a, targets = _augment(rows, model.penalty(rows))
    start = schedule.start(a.shape[1], targets.shape[1])

    # The unknowns are x, with parameters w = to_raw·x and raw gradient from_rawᵀ·g.
    tuned = learning_rate is None
    a, to_raw = _standardise(a, intercept) if tuned else (a, np.eye(len(start)))
    from_raw = np.linalg.inv(to_raw)
    gram, moments = a.T @ a, a.T @ targets
    stable_rate = 1 / (np.linalg.eigvalsh(gram)[-1] or 1)
    per_norm = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))[:, None]
    flat = tol**2 * (_squares(targets) - (moments[0] ** 2 if tuned and intercept else 0))
    flat = np.maximum(flat, (_EPS * tol) ** 2 + _EPS**2 * _squares(targets))
    if schedule.record:  # with [A, y] = QR, the residuals of R have the norms of those of the rows
        r_a, r_y = np.hsplit(np.linalg.qr(np.hstack([rows.a, rows.y]), mode="r"), [len(start)])

    x = previous = from_raw @ start
    streak = np.zeros(x.shape[1])
    ceiling = 2 * np.sum((gram @ x - moments) ** 2) + _EPS * np.sum(moments**2)
    log = []
    for step in range(max_iter + 1):
        g = gram @ x - moments
        raw_g = from_raw.T @ g if tuned else g
        norm2 = float(np.vdot(raw_g, raw_g))
        if not (tuned or norm2 <= ceiling):
            raise DivergenceError(step, stable_rate)
        if schedule.record and step % schedule.record == 0:
            log.append((to_raw @ x, norm2))
        if gradient_tol is not None:
            converged = norm2 <= gradient_tol
        else:
            converged = tol > 0 and bool((_squares(per_norm * g) <= flat).all())
        if converged or step == max_iter:
            break
        if learning_rate is None:  # Nesterov's step; the momentum restarts when it points uphill
            ahead = x - stable_rate * g
            move, previous = ahead - previous, ahead
            streak = np.where((g * move).sum(axis=0) > 0, 0, streak + 1)
            x = ahead + streak / (streak + 3) * move
        else:
            x = x - learning_rate * g

    scored = []
    if log:
        scores = rows.score(_squares(r_a @ np.array([w for w, _ in log]) - r_y))
        scored = [(*entry, score) for entry, score in zip(log, scores, strict=True)]
    return Result(model, to_raw @ x, rows)._ran(schedule, converged, step, scored)


def sgd(
    X: Any,
    y: Any = None,
    *,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    penalize_intercept: bool = False,
    learning_rate: float | None = None,
    decay: float = 1.0,
    init: Any = None,
    tol: float | None = None,
    gradient_tol: float | None = None,
    max_iter: int = 100_000,
    epochs: int | None = None,
    batch_size: int = 1000,
    seed: int = 0,
    record: bool | int = False,
    missing: str = "raise",
    categorical: Any = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Mirror `gramfit.sgd` on arrays, on a `datasets.Source`, or on an iterable of batches.

    To match the core, rows are shuffled by a Python loop, which is far slower than numpy's own.

    Examples
    --------
    >>> from gramfit import reference
    >>> reference.sgd([100, 200, 300], [201, 401, 601]).params.round(8)
    array([1., 2.])
    """
    _refuse(categorical=categorical, threads=threads, progress=progress)
    drawn = isinstance(X, Source)
    streamed = y is None and not drawn
    if (drawn or streamed) and not (y is None and weights is None and epochs is None):
        raise ValueError("y, weights and epochs are for rows in memory")
    tol = default_sgd_tol(tol, drawn, streamed)
    schedule = Schedule.checked(
        learning_rate, init, tol, gradient_tol, max_iter, record, decay, batch_size
    )
    model = _Model(degree, interactions, intercept, l2, penalize_intercept, missing)
    if drawn:
        return _sgd_on_source(X, model, schedule, seed)
    if streamed:
        return _sgd_on_batches((model.read(*batch) for batch in X), model, schedule)
    return _sgd_on_rows(_with_weight(model.read(X, y, weights)), model, schedule, epochs, seed)


class _Random:
    """The core's stream: eight SFC64 generators taken in turn, and drawn from 16 at a time."""

    def __init__(self, seed: int) -> None:
        self._generators = [np.random.SFC64(s) for s in np.random.SeedSequence(seed).spawn(8)]

    def uniform(self, count: int, length: int) -> Floats:
        """`count` runs of uniforms, each of `length` rounded up to a multiple of 16."""
        each = count * 2 * math.ceil(length / 16)
        draws = np.stack([generator.random_raw(each) for generator in self._generators], axis=1)
        return (draws >> 12).reshape(count, -1).astype(np.float64) * 2.0**-52

    def sample(self, source: Source, n: int) -> tuple[Floats, Floats]:
        u = self.uniform(source.n_features + 1, n)
        X = source.low + (source.high - source.low) * u[:-1, :n].T
        radii, angles = u[-1].reshape(2, -1)  # Box and Muller's transform
        radii, angles = np.sqrt(-2 * np.log(1 - radii)), 2 * np.pi * (angles - 0.5)
        normal = np.concatenate([radii * np.cos(angles), radii * np.sin(angles)])
        return X, source.truth(X) + source.noise * normal[:n]

    def shuffle(self, items: list[int]) -> None:
        """Fisher and Yates' shuffle: for i = 0, 1, …, swap item i with item ⌊u·(i + 1)⌋."""
        n = len(items)
        partners = (self.uniform(1, n)[0, :n] * np.arange(1, n + 1)).astype(np.intp)
        for i, j in enumerate(partners.tolist()):
            items[i], items[j] = items[j], items[i]


class _Stepper:
    """The recursion g = AᵀW(Aw − y) + share·l2·Dw, w ← w − rate·g, and the sums of a round."""

    def __init__(self, model: _Model, schedule: Schedule, like: _Rows) -> None:
        """`like` are all the rows, or a sample of them."""
        self.schedule, self.like, self.penalty = schedule, like, model.penalty(like)
        self.w = schedule.start(like.a.shape[1], like.y.shape[1])
        self.rate = schedule.learning_rate or 0.0
        self.whitener: Floats | None = None  # if set, steps go along W·Wᵀ·g and are averaged
        self.steps, self.converged = 0, False
        self.log: list[tuple[Floats, float, float]] = []
        self.restart()

    def restart(self) -> None:
        self.w_sum, self.g_sum = np.zeros_like(self.w), np.zeros_like(self.w)
        self.loss_sum, self.shares = np.zeros(self.w.shape[1]), 0.0

    def answer(self) -> Floats:
        return self.w if self.whitener is None or not self.shares else self.w_sum / self.shares

    def measure(self, batch: _Rows, share: float) -> tuple[Floats, Floats]:
        """Return the batch's gradient and loss, and log them if a row of the history is due."""
        self.last = batch, share
        residuals = batch.a @ self.w - batch.y
        g, loss = batch.a.T @ residuals + share * self.penalty * self.w, _squares(residuals)
        if self.schedule.record and self.steps == len(self.log) * self.schedule.record:
            self.log.append((self.answer(), float(np.vdot(g, g)), batch.score(loss)))
        return g, loss

    def run(self, batches: Iterable[tuple[_Rows, float]], count: int | None = None) -> bool:
        """Take up to `count` steps. Return False if the run is over."""
        schedule = self.schedule
        for batch, share in itertools.islice(batches, count):
            g, loss = self.measure(batch, share)
            if schedule.learning_rate:
                self.watch(batch, float(loss.sum()))
            if schedule.gradient_tol is not None and np.vdot(g, g) <= schedule.gradient_tol:
                self.converged = True
                return False
            direction = g if self.whitener is None else self.whitener @ (self.whitener.T @ g)
            self.w = self.w - self.rate * direction
            self.rate *= schedule.decay
            self.w_sum += share * self.w
            self.g_sum += g
            self.loss_sum += loss
            self.shares += share
            self.steps += 1
            if self.steps == schedule.max_iter:
                return False
        return True

    def watch(self, batch: _Rows, loss: float) -> None:
        """Raise if the loss dwarfs the first one and the targets, at a rate that is unstable."""
        if self.steps == 0:
            self.first_loss = loss
        if not loss <= 1e6 * self.first_loss and not loss <= 1e6 * np.sum(batch.y**2):
            # A batch's trace bounds its curvature, and the longest rows make the largest trace.
            longest = np.sort(_squares(self.like.a.T))[-self.schedule.batch_size :]
            trace = max(longest.sum(), np.sum(batch.a**2)) + self.penalty.max()
            if self.rate * trace > 2:
                raise DivergenceError(self.steps, 1 / trace)

    def run_textbook(
        self, batches: Iterator[tuple[_Rows, float]], rows: _Rows, per_pass: float, length: int
    ) -> None:
        """Run rounds of doubling length until one's mean gradient promises under `tol` of the loss.

        `rows` give the curvature, and stand for `per_pass` batches.
        """
        if self.schedule.tol == 0 or self.schedule.gradient_tol is not None:
            self.run(batches)
            return
        floor = 1e-24 * _squares(rows.y)
        while not self.converged and self.run(batches, length):
            passes = length / per_pass
            if length == self.steps:
                whitener = _whitener(rows, self.penalty * self.shares / passes)
            gain = _squares(whitener.T @ self.g_sum / passes)
            self.converged = bool(all(gain <= self.schedule.tol * self.loss_sum / passes + floor))
            self.restart()
            length *= 2

    def result(self, model: _Model, rows: _Rows | None, *, complete: bool = False) -> Result:
        """`complete`: the run had a set length, and reached it."""
        if not self.converged or self.schedule.gradient_tol is None:  # else w itself met the test
            self.w = self.answer()
        self.measure(*self.last)
        converged = self.converged or (complete and self.schedule.gradient_tol is None)
        fit = Result(model, self.w, rows or self.last[0], whole=rows is not None)
        return fit._ran(self.schedule, converged, self.steps, self.log)


def _sgd_on_source(source: Source, model: _Model, schedule: Schedule, seed: int) -> Result:
    def draw(random: _Random, n: int) -> _Rows:
        X, y = random.sample(source, n)
        return _Rows(np.ones(n), model.design(X), y[:, None], ())

    size, random = schedule.batch_size, _Random(seed)
    batches = ((draw(random, size), 1.0) for _ in itertools.count())
    unknowns = model.design(source.low[None]).shape[1]
    pilot = draw(_Random(seed), max(4096, 32 * (unknowns + (not model.intercept))))
    per_pilot = len(pilot.y) / size
    stepper = _Stepper(model, schedule, pilot)
    if schedule.learning_rate:
        stepper.run_textbook(batches, pilot, per_pilot, 16)
        return stepper.result(model, None)

    # Forget the start. After that, an average over N rows has an excess loss of unknowns/N.
    rate = _whitened_rate(size, unknowns)
    stepper.rate, stepper.whitener = rate * per_pilot, _whitener(pilot, stepper.penalty * per_pilot)
    if stepper.run(batches, min(math.ceil(50 / rate), schedule.max_iter // 2)):
        stepper.restart()
        tested = schedule.tol > 0 and schedule.gradient_tol is None
        if stepper.run(batches, math.ceil(unknowns / size / schedule.tol) if tested else None):
            stepper.converged = True
    return stepper.result(model, None)


def _sgd_on_rows(
    rows: _Rows, model: _Model, schedule: Schedule, epochs: int | None, seed: int
) -> Result:
    n, unknowns = rows.a.shape
    size = min(schedule.batch_size, n)
    per_epoch = math.ceil(n / size)
    if epochs is not None:
        schedule = schedule._replace(tol=0, max_iter=integer("epochs", epochs, 1) * per_epoch)

    def shuffled() -> Iterator[tuple[_Rows, float]]:
        random, order = _Random(seed), list(range(n))
        while True:
            random.shuffle(order)
            for index in np.split(np.array(order), range(size, n, size)):
                yield rows.take(index), len(index) / n

    stepper, batches = _Stepper(model, schedule, rows), shuffled()
    if schedule.learning_rate:
        stepper.run_textbook(batches, rows, per_epoch, per_epoch)
        return stepper.result(model, rows, complete=epochs is not None)

    # Rounds of epochs, each from the best average or last iterate so far. One that fails to halve
    # the excess loss is held back by noise or by rows of high leverage, and the rate is cut.
    stepper.whitener = _whitener(rows, stepper.penalty)
    stepper.rate = 1 if size == n else _whitened_rate(size, unknowns) * n / size
    excess = _excess_loss(rows, stepper.penalty, stepper.whitener)
    best, least = stepper.w, excess(stepper.w)
    length = 1 if size == n else math.ceil(8 / stepper.rate)
    going = True
    while going:
        going = stepper.run(batches, length * per_epoch)
        candidate = min(stepper.answer(), stepper.w, key=excess)
        reached = excess(candidate)
        if not reached < least / 2 and length < schedule.max_iter:
            stepper.rate /= 2 if reached < 2 * least else 4
            length = math.ceil(8 / stepper.rate)
        if reached < least:
            best, least = candidate, reached
        if not stepper.converged:
            stepper.w = best
        stepper.restart()
        if schedule.gradient_tol is None and schedule.tol > 0 and least <= schedule.tol:
            stepper.converged, going = True, False
    return stepper.result(model, rows, complete=epochs is not None)


def _sgd_on_batches(batches: Iterator[_Rows], model: _Model, schedule: Schedule) -> Result:
    first = next(batches, None)
    if first is None:
        raise ValueError("the batches hold no rows")
    stepper, batches = _Stepper(model, schedule, first), itertools.chain([first], batches)
    if schedule.learning_rate:
        return stepper.result(model, None, complete=stepper.run((b, 1.0) for b in batches))

    # A step whitened by all batches so far lands on the least-squares fit to them.
    rows, going = first.take(slice(0)), True
    for batch in (batch for batch in batches if batch.root.any()):
        going = stepper.run([(batch, 1.0)])  # at a rate of 0: it measures, tests and counts
        if not stepper.converged:
            root, a, y = (np.concatenate([rows[k], batch[k]]) for k in range(3))
            rows = _Rows(root, a, y, batch.y_shape)
            stepper.w, _ = _solve(rows, stepper.penalty * stepper.steps, model.intercept)
        if not going:
            break
    return stepper.result(model, rows if stepper.converged else _with_weight(rows), complete=going)


def _whitened_rate(batch_size: int, unknowns: int) -> float:
    """A whitened batch's curvature is about 1 + unknowns/rows; half the step that undoes it."""
    return 0.5 * batch_size / (batch_size + 2 * unknowns)


def _excess_loss(rows: _Rows, penalty: Floats, whitener: Floats) -> Callable[[Floats], float]:
    """Return w ↦ (loss − least loss)/least loss = ‖Wᵀg‖²/least loss, for the worst target."""
    a, y = _augment(rows, penalty)
    white = a @ whitener
    perfect = _EPS * _squares(rows.centred(rows.y)) + 1e-22 * _squares(y) + 1e-40
    least = np.maximum(_squares(y - white @ (white.T @ y)), perfect)
    return lambda w: float(np.max(_squares(white.T @ (a @ w - y)) / least))


def _whitener(rows: _Rows, penalty: Floats) -> Floats:
    """W with Wᵀ(AᵀA + l2·D)W = I, on the directions that the rows determine."""
    z, to_raw = _standardise(_augment(rows, penalty)[0], centre=True)
    values, vectors = np.linalg.eigh(z.T @ z)
    kept = values > len(values) * _EPS * values[-1]
    whitener: Floats = to_raw @ vectors[:, kept] / np.sqrt(values[kept])
    return whitener


def _solve(rows: _Rows, penalty: Floats, intercept: bool) -> tuple[Floats, bool]:
    """Return the parameters, and whether they are unique. If not, `coef` is of least norm."""
    a, y = _augment(rows, penalty)
    z, to_raw = _standardise(a, intercept)
    x, _, rank, _ = np.linalg.lstsq(z, y)
    w = to_raw @ x
    if rank < len(w):
        null = to_raw @ np.linalg.eigh(z.T @ z).eigenvectors[:, : len(w) - rank]
        w -= null @ np.linalg.lstsq(null[int(intercept) :], w[int(intercept) :])[0]
    return w, bool(rank == len(w))


def _augment(rows: _Rows, penalty: Floats) -> tuple[Floats, Floats]:
    """Ridge is least squares with the rows √(l2·D) appended, whose targets are 0."""
    if not penalty.any():
        return rows.a, rows.y
    zeros = np.zeros((len(penalty), rows.y.shape[1]))
    return np.vstack([rows.a, np.diagflat(np.sqrt(penalty))]), np.vstack([rows.y, zeros])


def _standardise(a: Floats, centre: bool) -> tuple[Floats, Floats]:
    """Return Z = A·T and T. Z's columns have norm 1, and if `centre` are orthogonal to the first.

    A column of which only rounding is left becomes 0.
    """
    to_raw, z = np.eye(a.shape[1]), a
    if centre and a[:, 0].any():
        to_raw[0, 1:] = -(a[:, 0] @ a[:, 1:]) / (a[:, 0] @ a[:, 0])
        z = np.array(a, order="F")
        z[:, 1:] += np.outer(to_raw[0, 1:], a[:, 0]).T
    norms = np.sqrt(_squares(z))
    varies = norms > 8 * _EPS * np.sqrt(_squares(a))
    scales = 1 / np.where(varies, norms, 1)
    return z * (scales * varies), to_raw * scales


def _squares(columns: Floats) -> Floats:
    """The sum of squares of each column."""
    sums: Floats = np.einsum("...ij,...ij->...j", columns, columns)
    return sums


def _columns(values: Any) -> Floats:
    array = np.ma.filled(np.asanyarray(values, np.float64), np.nan)
    if array.ndim not in (1, 2):
        raise ValueError(f"data must have 1 or 2 dimensions, not shape {array.shape}")
    return np.asarray(array[:, None] if array.ndim == 1 else array)


def _with_weight(rows: _Rows) -> _Rows:
    if not rows.root.any():
        raise ValueError("there are no rows to fit: none has weight")
    return rows


def _refuse(**options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"gramfit.reference does not mirror the option {name}")
