"""The random stream, drawn as the core draws it."""

import math

import numpy as np

from gramfit._arrays import Floats
from gramfit.datasets import Source


class Random:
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
