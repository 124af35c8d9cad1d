"""Gradient descent and SGD."""

from functools import partial

import numpy as np
import pytest

import gramfit as gf

from .. import peers
from ..job import Job, Target, plane

SOURCE = gf.datasets.toboggan()
DESCENT_RATE_TIMES_ROWS, GRADIENT_TOL = 0.1, 1e-6
STEPS, BATCH, RATE, L2, INIT = 2000, 1000, 1e-4, 0.01, 1.5


def descent(X, y):
    options = {"learning_rate": DESCENT_RATE_TIMES_ROWS / len(y), "gradient_tol": GRADIENT_TOL}
    return lambda: gf.gradient_descent(X, y, init=1, **options).params


def numpy_descent(X, y):
    design, rate = np.vstack([np.ones(len(y)), X.T]), DESCENT_RATE_TIMES_ROWS / len(y)

    def run():
        gram, moments, w = design @ design.T, design @ y, np.ones(len(design))
        while (g := gram @ w - moments) @ g > GRADIENT_TOL:
            w -= rate * g
        return w

    return run


def steps(module="gramfit"):
    sgd = pytest.importorskip(module).sgd
    options = {"init": INIT, "learning_rate": RATE, "l2": L2, "penalize_intercept": True}
    return lambda: sgd(SOURCE, degree=4, batch_size=BATCH, tol=0, max_iter=STEPS, **options).params


def numpy_steps():
    truth = np.append(SOURCE.intercept, SOURCE.coef)
    low, span = SOURCE.low[:, None], (SOURCE.high - SOURCE.low)[:, None]

    def run():
        rng, w = np.random.Generator(np.random.SFC64(0)), np.full(9, INIT)
        design = np.ones((9, BATCH))
        for _ in range(STEPS):
            design[1:3] = low + span * rng.random((2, BATCH))
            for k in (3, 5, 7):
                np.multiply(design[k - 2 : k], design[1:3], out=design[k : k + 2])
            y = truth @ design + rng.normal(0, SOURCE.noise, BATCH)
            w -= RATE * (design @ (w @ design - y) + L2 * w)
        return w

    return run


def numba_steps():
    @pytest.importorskip("numba").njit(fastmath=True)
    def loop(rng, truth, low, span, noise):
        w, g = np.full(9, INIT), np.empty(9)
        for _ in range(STEPS):
            g[:] = L2 * w
            for _ in range(BATCH):
                a, b = low[0] + span[0] * rng.random(), low[1] + span[1] * rng.random()
                row = (1.0, a, b, a * a, b * b, a * a * a, b * b * b, (a * a) ** 2, (b * b) ** 2)
                y, fitted = noise * rng.standard_normal(), 0.0
                for j in range(9):
                    y += truth[j] * row[j]
                    fitted += w[j] * row[j]
                for j in range(9):
                    g[j] += (fitted - y) * row[j]
            w -= RATE * g
        return w

    truth, span = np.append(SOURCE.intercept, SOURCE.coef), SOURCE.high - SOURCE.low
    source = (truth, SOURCE.low.copy(), span, SOURCE.noise)
    return lambda: loop(np.random.Generator(np.random.SFC64(0)), *source)


def epochs(X, y):
    return lambda: gf.sgd(X, y, epochs=5).params


def sklearn_epochs(X, y):
    estimator = pytest.importorskip("sklearn.linear_model").SGDRegressor
    options = {"penalty": None, "max_iter": 5, "tol": None, "random_state": 0}
    return lambda: peers.estimator_params(estimator(**options).fit(X, y))


JOBS = [
    Job(
        "descent-100kx2",
        100_000,
        2,
        descent,
        {"numpy": numpy_descent},
        (Target(50),),
        lambda rows, _: SOURCE.sample(rows),
    ),
    Job(
        "sgd-step",
        BATCH,
        2,
        steps,
        {
            "numba": numba_steps,
            "numpy": numpy_steps,
            "reference": partial(steps, "gramfit.reference"),
        },
        (Target(3, ("numba",)), Target(None, ("reference",)), Target(None, ("numpy",))),
        lambda *_: (),
        degree=4,
        flops=lambda rows, terms: 4 * rows * (terms + 1),
        slow=("reference",),
        tolerance=0.01,  # the peers draw other rows
        steps=STEPS,
    ),
    Job(
        "sgd-epochs-1Mx32",
        1_000_000,
        32,
        epochs,
        {"sklearn": sklearn_epochs},
        (Target(8),),
        plane,
        slow=("sklearn",),
        tolerance=0.02,  # the scatter of the peer's last iterate
    ),
]
