"""Time every contender of every job, and check its answer against ours."""

import time
from functools import lru_cache

import numpy as np
import pytest

from .jobs import JOBS

PAUSE = 0.25  # seconds; BLAS threads spin for a while after a call
BUDGET = 0.6  # seconds of rounds for each contender
SHORTEST_ROUND = 1e-3  # seconds; shorter calls are repeated within a round


@lru_cache(maxsize=1)
def data_and_answer(job, scale):
    data = job.data(scale)
    return data, np.asarray(job.ours(*data)())


def plan_rounds(run, budget):
    """Warm up (imports, compilation, page faults), and size the rounds by one more call."""
    for _ in range(2):
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
    iterations = 1 + int(SHORTEST_ROUND / seconds)
    least = 3 if seconds < budget else 1
    return {"iterations": iterations, "rounds": max(int(budget / seconds / iterations), least)}


@pytest.mark.parametrize(
    ("job", "name"),
    [pytest.param(job, name, id=f"{job.name}-{name}") for job in JOBS for name in job.contenders],
)
def test_time(job, name, benchmark, scale, scoreboard):
    data, ours = data_and_answer(job, scale)
    run = job.contenders[name](*data)
    time.sleep(PAUSE * scale)
    benchmark.group = job.name
    answer = benchmark.pedantic(run, **{} if name in job.slow else plan_rounds(run, BUDGET * scale))
    assert np.isfinite(ours).all()
    tolerance = job.tolerance * np.abs(ours).max()
    np.testing.assert_allclose(answer, ours, rtol=0, atol=tolerance)
    if benchmark.enabled:
        scoreboard.add_time(job, name, benchmark.stats.stats.min)
