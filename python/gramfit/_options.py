"""The options, checked once and then passed on as objects."""

import math
import numbers
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from gramfit._errors import warn

Categorical: TypeAlias = Iterable[Hashable] | Mapping[Hashable, Iterable[Hashable]] | None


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


def random_state(seed: object) -> list[int]:
    """The state of the core's eight generators: their first words, then the second, and so on."""
    children = np.random.SeedSequence(integer("seed", seed, 0, 2**128)).spawn(8)
    states = np.array([np.random.SFC64(child).state["state"]["state"] for child in children])
    return [int(word) for word in states.T.flat]


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """What to fit and how to read it. A new option is a member here, and a line of its check."""

    degree: int = 1
    interactions: bool = False
    intercept: bool = True
    l2: float = 0
    l1: float = 0
    positive: bool = False
    penalize_intercept: bool = False
    missing: str = "raise"
    categorical: Any = None  # once checked: None, or by column its levels or None
    threads: int | None = None
    formula: str | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            degree=integer("degree", self.degree, 0),
            interactions=flag("interactions", self.interactions),
            intercept=flag("intercept", self.intercept),
            l2=number("l2", self.l2),
            l1=number("l1", self.l1),
            positive=flag("positive", self.positive),
            penalize_intercept=flag("penalize_intercept", self.penalize_intercept),
            missing=choice("missing", self.missing, ("raise", "drop")),
            categorical=None if self.categorical is None else listed_levels(self.categorical),
            threads=None if self.threads is None else integer("threads", self.threads, 1),
        )
        if not isinstance(self.formula, str | None):
            raise TypeError(f'a formula is text such as "y ~ x", not {self.formula!r}')

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> "Options":
        """Those among a public function's arguments, which it passes as `locals()`."""
        options = Options._among(arguments)
        if options.interactions and options.degree == 1:
            warn(
                "interactions=True adds nothing at degree=1; cross terms need degree=2", UserWarning
            )
        return options

    @staticmethod
    def _among(arguments: Mapping[str, Any]) -> "Options":
        values = tuple(map(arguments.get, _DEFAULTS, _DEFAULTS.values()))
        try:
            return (_shared if arguments.get("categorical") is None else _made)(*values)
        except TypeError:  # an option that cannot be hashed; let its own check name it
            return _made(*values)

    def replace(self, **changes: Any) -> "Options":
        return Options._among(vars(self) | changes)

    def alone(self) -> "Options":
        """For a task of Dask, whose scheduler already runs one on each core."""
        return self.replace(threads=self.threads or 1)


def _made(*values: Any) -> Options:
    return Options(**dict(zip(_DEFAULTS, values, strict=True)))


_DEFAULTS = {field.name: field.default for field in fields(Options)}
_shared = lru_cache(maxsize=64, typed=True)(_made)  # so models are cached by their identity


def listed_levels(categorical: Any) -> dict[Hashable, tuple[Hashable, ...] | None]:
    if isinstance(categorical, str) or not isinstance(categorical, Iterable):
        return {categorical: None}
    if not isinstance(categorical, Mapping):
        return dict.fromkeys(categorical)
    declared = {n: None if v is None else tuple(map(_plain, v)) for n, v in categorical.items()}
    for name, levels in declared.items():
        if levels is not None and not 0 < len(levels) == len(set(levels)):
            raise ValueError(f"the levels of {name!r} must be distinct and not empty: {levels}")
    return declared


def _plain(level: Hashable) -> Hashable:
    return level.item() if isinstance(level, np.number | np.str_ | np.bool_) else level


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How an iterative solver steps, records and stops."""

    learning_rate: float | None
    init: Any
    tol: float
    gradient_tol: float | None
    max_iter: int
    record: int
    decay: float = 1.0
    batch_size: int = 1

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> "Schedule":
        """Those among a public function's arguments, checked."""
        given = {f.name: arguments.get(f.name, f.default) for f in fields(Schedule)}
        if given["learning_rate"] is not None:
            given["learning_rate"] = number("learning_rate", given["learning_rate"], positive=True)
        elif given["decay"] != 1:
            raise ValueError("decay needs a learning_rate to act on")
        if given["gradient_tol"] is not None:
            given["gradient_tol"] = number("gradient_tol", given["gradient_tol"])
        record = given["record"]
        given.update(
            decay=number("decay", given["decay"], positive=True, most=1),
            tol=number("tol", given["tol"]),
            max_iter=integer("max_iter", given["max_iter"], 1),
            batch_size=integer("batch_size", given["batch_size"], 1),
            record=int(record)
            if type(record) in (bool, np.bool_)
            else integer("record", record, 1),
        )
        return Schedule(**given)

    def checked_init(self, n_params: int, n_targets: int) -> Any:
        """`init` as a number, or as a matrix with one column or one for each target."""
        given = np.asarray(0 if self.init is None else self.init)
        if given.dtype.kind not in "fiu" or not np.isfinite(given).all():
            raise ValueError(f"init must hold finite real numbers, not {self.init!r}")
        if given.shape not in ((), (n_params,), (n_params, n_targets)):
            raise ValueError(
                f"init must be a number or have one for each of the {n_params} parameters, "
                f"the intercept first; its shape is {given.shape}"
            )
        return given[:, None] if given.ndim == 1 else given
