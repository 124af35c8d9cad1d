"""Gradient descent on the Gram."""

from typing import Any

import numpy as np

from gramfit._errors import DivergenceError, RankWarning, warn
from gramfit._options import Schedule
from gramfit.reference._algebra import EPS, augment, solve, standardise
from gramfit.reference._model import Model, refuse
from gramfit.reference._result import Result, after_run
from gramfit.reference._rows import squares, with_weight


def gradient_descent(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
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
    refuse(data=data, categorical=categorical, threads=threads, progress=progress)
    schedule = Schedule.of(locals())
    model = Model(degree, interactions, intercept, l2, penalize_intercept, missing).of(X)
    rows = with_weight(model.read(X, y, weights))
    raw_a, targets = augment(rows, model.penalty(rows))
    start = rows.zeros() + schedule.checked_init(raw_a.shape[1], targets.shape[1])

    # The unknowns are x, with parameters w = to_raw·x and raw gradient from_rawᵀ·g.
    accelerated = learning_rate is None
    a, to_raw = standardise(raw_a, intercept) if accelerated else (raw_a, np.eye(len(start)))
    from_raw = np.linalg.inv(to_raw)
    gram, moments = a.T @ a, a.T @ targets
    stable_rate = 1 / (np.linalg.eigvalsh(gram)[-1] or 1)
    per_norm = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))[:, None]
    flat = tol**2 * (squares(targets) - (moments[0] ** 2 if accelerated and intercept else 0))
    flat = np.maximum(flat, (EPS * tol) ** 2 + EPS**2 * squares(targets))
    if schedule.record:  # with [A, y] = QR, the residuals of R have the norms of those of the rows
        r_a, r_y = np.hsplit(np.linalg.qr(np.hstack([rows.a, rows.y]), mode="r"), [len(start)])

    # A small gradient is not enough along a nearly flat valley: the loss must be near the least.
    optimum, determined = solve(rows, model.penalty(rows), intercept)
    total = squares(rows.centred(rows.y) if intercept else rows.y)
    allowed = (1 + 1e3 * EPS) * squares(raw_a @ optimum - targets) + np.maximum(tol * total, flat)

    x = previous = from_raw @ start
    streak = np.zeros(x.shape[1])
    ceiling = 2 * np.sum((gram @ x - moments) ** 2) + EPS * np.sum(moments**2)
    log = []
    for step in range(max_iter + 1):
        g = gram @ x - moments
        raw_g = from_raw.T @ g if accelerated else g
        norm2 = float(np.vdot(raw_g, raw_g))
        if not (accelerated or norm2 <= ceiling):
            raise DivergenceError(step, stable_rate)
        if schedule.record and step % schedule.record == 0:
            log.append((to_raw @ x, norm2))
        if gradient_tol is not None:
            converged = norm2 <= gradient_tol
        else:
            converged = tol > 0 and bool((squares(per_norm * g) <= flat).all())
            converged = converged and bool((squares(a @ x - targets) <= allowed).all())
        if converged or step == max_iter:
            break
        if learning_rate is None:  # Nesterov's step; the momentum restarts when it points uphill
            ahead = x - stable_rate * g
            move, previous = ahead - previous, ahead
            streak = np.where((g * move).sum(axis=0) > 0, 0, streak + 1)
            x = ahead + streak / (streak + 3) * move
        else:
            x = x - learning_rate * g

    w = to_raw @ x
    if not determined:
        warn("dependent or constant columns; the coefficients are not unique", RankWarning)
        if accelerated:  # the shortest parameters with these fitted values
            w, _ = solve(rows._replace(y=rows.a @ w), model.penalty(rows), intercept)
    scored = []
    if log:
        path, norms = map(np.array, zip(*log, strict=True))
        rss = squares(r_a @ path - r_y)
        losses = (rss.sum(axis=1) + (model.penalty(rows) * path**2).sum(axis=(1, 2))) / 2
        scored = list(zip(path, norms, rows.score(rss), losses, strict=True))
    return after_run(Result(model, w, rows), "gradient_descent", schedule, converged, step, scored)
