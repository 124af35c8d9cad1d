"""A state that is damaged at random is refused, or else is safe to use.

What this guards against is a read out of bounds, so it is also run under the sanitizers.
"""

import contextlib
import copy
import os
import pickle
import warnings

import numpy as np
import pytest
from stored.make import CASES, HERE, STORED, reported

import gramfit as gf

ROUNDS = int(os.environ.get("GRAMFIT_FUZZ_ROUNDS", "60"))
NUMBERS = [0, -1, 1, 2, 7, 1100, -1100, 2**31 - 1, -(2**31), 2**62, 1e308, 1e-308, np.nan, np.inf]


class StateOf:
    """Stands in for a class, to get at the state that its pickle holds."""

    def __setstate__(self, state):
        self.state = state


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if name in ("Fit", "Fits", "Gram"):
            return type(name, (StateOf,), {})
        return super().find_class(module, name)


def stored_states():
    for folder, name in STORED:
        with open(HERE / folder / f"{name}.pickle", "rb") as file:
            if any(kind in file.read(50) for kind in (b"Fit", b"Gram")):
                file.seek(0)
                value = Unpickler(file).load()
                yield pytest.param(value, CASES[name][1], id=f"{folder}-{name}")


def places(container):
    """(container, key) for every entry, at any depth. Tuples become lists, to be written to."""
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        if key in ("schema", "options", "model", "_model"):
            continue
        if isinstance(container[key], tuple):
            container[key] = list(container[key])
        yield container, key
        if isinstance(container[key], dict | list):
            yield from places(container[key])


def damaged(value, rng):
    number = NUMBERS[rng.integers(len(NUMBERS))]
    if isinstance(value, list):
        return [value[:-1], value + value[-1:], [*value, number], []][rng.integers(4)]
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu" or not value.size:
        return [number, None, not isinstance(value, bool) or not value, np.ones(3)][rng.integers(4)]
    one_entry = value.astype(float)
    one_entry.flat[rng.integers(value.size)] = number
    shapes = [value[:-1], value[..., :-1], np.concatenate([value, value]), value.T, value[:0]]
    return [*shapes, value * 0, -value, *[one_entry] * 4][rng.integers(11)]


@pytest.mark.parametrize(("stored", "rows"), list(stored_states()))
def test_random_damage(stored, rows):
    rng, kind, refused = np.random.default_rng(0), getattr(gf, type(stored).__name__), 0
    for _ in range(ROUNDS):
        state = copy.deepcopy(stored.state)
        every = list(places(state))
        container, key = every[rng.integers(len(every))]
        container[key] = damaged(container[key], rng)
        value = object.__new__(kind)
        with warnings.catch_warnings(action="ignore"):
            try:
                value.__setstate__(state)
            except ValueError as error:
                refused += "damaged" in str(error)
                continue
            with contextlib.suppress(ValueError):
                reported(pickle.loads(pickle.dumps(value)), rows)
                if hasattr(value, "cov"):
                    _ = value.predict_interval(rows[:3], kind="mean"), value.fvalue
    assert refused > ROUNDS / 4
