"""What a benchmark consists of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .floor import floor_seconds, gram_flops

#: Takes the job's data, arranges it as it likes best, and returns the call to time.
#: That call returns the answer, as an array.
Contender = Callable[..., Callable[[], Any]]


class Target(NamedTuple):
    """The least ratio of the fastest peer's time to ours; None only reports the ratio."""

    ratio: float | None
    peers: tuple[str, ...] = ()  # all of them, if empty


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    rows: int
    features: int
    ours: Contender
    peers: dict[str, Contender]
    targets: tuple[Target, ...]
    make_data: Callable[[int, int], tuple]
    slow: tuple[str, ...] = ()  # peers that get one round and no warm-up
    tolerance: float = 1e-8  # between answers, relative to the largest entry
    steps: int = 1  # the closing table gives the time of one
    degree: int = 1
    flops: Callable[[int, int], float] = gram_flops  # of rows and terms

    @property
    def contenders(self):
        return {"gramfit": self.ours, **self.peers}

    def floor(self):
        """For reading float64 rows once, or for the arithmetic, whichever takes longer."""
        size = 8 * self.rows * (self.features + 1)
        return floor_seconds(size, self.flops(self.rows, self.features * self.degree))

    def data(self, scale):
        """Scaling never makes a tall problem nearly square, nor a tiny one smaller."""
        least = min(self.rows, max(10_000, 2 * self.features))
        return self.make_data(max(int(self.rows * scale), least), self.features)


def plane(rows, features):
    """Well-conditioned (X, y), with X in C order."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, features))
    return X, 1 + X @ rng.uniform(-1, 1, features) + rng.normal(0, 0.1, rows)


def shape_name(rows, features):
    """Such as 1Mx32, which `-k` can match."""
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if rows % size == 0:
            return f"{rows // size}{suffix}x{features}"
    return f"{rows}x{features}"
