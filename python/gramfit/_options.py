"""Checks of scalar options."""

import math
import numbers
import os
from collections.abc import Collection

import numpy as np


def integer(name: str, value: object, least: int, most: int = 2**62) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most}, not {value}")
    return int(value)


def number(name: str, value: object, *, positive: bool = False, most: float = math.inf) -> float:
    """Return a finite float that is at least 0, or above 0 if `positive`."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result) or result < 0 or (positive and result == 0) or result > most:
        bounds = "above 0" if positive else "at least 0"
        bounds += " and finite" if most == math.inf else f" and at most {most:g}"
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return result


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def thread_count(threads: int | None) -> int:
    """Resolve the `threads` option."""
    if threads is not None:
        return integer("threads", threads, 1)
    if text := os.environ.get("GRAMFIT_THREADS"):
        if not text.strip().isdecimal() or int(text) < 1:
            raise ValueError(f"GRAMFIT_THREADS must be a positive integer, not {text!r}")
        return int(text)
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(entries: int, threads: int | None) -> int:
    """As `thread_count`, but spare a job too small to share the look at the environment."""
    return 1 if threads is None and entries < 16384 else thread_count(threads)


def random_state(seed: object) -> list[int]:
    """The state of the core's eight generators: their first words, then the second, and so on."""
    children = np.random.SeedSequence(integer("seed", seed, 0, 2**128)).spawn(8)
    states = np.array([np.random.SFC64(child).state["state"]["state"] for child in children])
    return [int(word) for word in states.T.flat]
