"""The result of many regressions at once."""

from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from gramfit._arrays import Array, Floats, frozen
from gramfit._errors import UnavailableError
from gramfit._input.containers import is_frame
from gramfit._native import core
from gramfit._results import storage
from gramfit._results.estimate import STATUSES, Estimates
from gramfit._results.group import Group


def _comparable(keys: Array) -> Array:
    """Nanoseconds as Python's dates or durations where that is exact; numpy gives integers."""
    if keys.dtype not in ("M8[ns]", "m8[ns]"):
        return keys
    coarse = keys.astype(f"{keys.dtype.kind}8[us]")
    return np.where(coarse == keys, coarse.astype(object), keys.astype(object))


def _columns_named(X: Any, given: list[Any]) -> Any:
    """A list with an item for each row is read as labels, but text labels no crossed group."""
    if not all(isinstance(name, str) for name in given):
        return given
    return X.select(given) if hasattr(type(X), "select") else X[given]


class Fits:
    """One fit for each group, or for each row of a rolling fit.

    The members are those of `Fit` with one more leading axis. What a fit's rows do not determine is
    NaN, and its `status` says why.

    Examples
    --------
    >>> fits = gf.fit_groups([1, 2, 1, 2, 5], [3, 5, 2, 1, 0], ["a", "a", "b", "b", "c"])
    >>> fits.params
    array([[ 1.,  2.],
           [ 3., -1.],
           [nan, nan]])
    >>> fits.status.tolist()
    ['ok', 'ok', 'too few rows']
    """

    def __init__(self, estimates: Estimates) -> None:
        self._all, self._model = estimates, estimates.model

    @property
    def keys(self) -> Array:
        """The sorted groups; for a rolling fit, each row's time, or else its number."""
        return frozen(self._all.keys, None).view()

    @property
    def n_rows(self) -> Array:
        """The rows with weight in each fit."""
        return frozen(self._all.n_rows, None).view()

    @property
    def params(self) -> Floats:
        """The intercept, if there is one, and then `coef`."""
        return self._shaped(self._all.params[:, self._model.picks])

    @property
    def coef(self) -> Floats:
        """The coefficients of the raw terms."""
        return self._shaped(self._all.params[:, self._model.slopes])

    @property
    def intercept(self) -> Floats:
        """0 without an intercept."""
        return self._shaped(self._all.params[:, 0])

    @property
    def stderr(self) -> Floats:
        """The classical standard errors of `params`."""
        if self._model.options.l2:
            raise UnavailableError("standard errors do not hold for penalised fits")
        return self._shaped(self._all.stderr[:, self._model.picks])

    @property
    def r2(self) -> Floats:
        """Uncentred for a model without a constant."""
        return self._shaped(self._all.r2)

    @property
    def status(self) -> Array:
        """For each fit "ok", "too few rows", "rank deficient" or "beyond float64"."""
        return STATUSES[self._all.status]

    @property
    def names(self) -> list[str]:
        """The names of the terms that `coef` multiplies."""
        return self.param_names[self._model.intercept :]

    @property
    def param_names(self) -> list[str]:
        """The names that go with `params`."""
        return self._model.param_names()

    def predict(self, X: Any, groups: Any, *, unknown: str = "raise") -> Floats:
        """Predict each row by its group's fit; NaN where that does not determine it.

        An unseen group or level is an error, or with ``unknown="nan"`` gives NaN.

        Examples
        --------
        >>> fits = gf.fit_groups([1, 2, 1, 2], [3, 5, 2, 1], ["a", "a", "b", "b"])
        >>> fits.predict([10, 10], ["b", "a"])
        array([-7., 21.])
        """
        if not self._all.grouped:
            raise UnavailableError(
                "predict is for fit_groups; a rolling fit has its params per row"
            )
        model = self._model
        if isinstance(groups, list) and is_frame(X) and len(X) == len(groups) and self._crossed:
            groups = _columns_named(X, groups)
        data = model.read(X, unknown=unknown, groups=groups)
        if data.labels is None:
            raise TypeError("groups is required")
        data.check_values(model.options.threads)
        labels = data.labels._replace(keys=_comparable(data.labels.keys))
        keys = _comparable(self.keys).tolist()
        if unknown == "nan":
            data = data.only(labels.within(keys))
        codes = np.maximum(labels.among(keys, "groups", data.keep if unknown == "nan" else None), 0)
        out = np.empty((data.rows, model.schema.n_targets), order="F")
        if not len(self):  # every label is missing, here as in the fit
            return np.full((data.rows, *model.schema.y_shape), np.nan)
        stored = self._all.shifts, self._all.shifted, self._all.unknown
        threads = model.threads(data.rows)
        core.predict_ranges(model.view(data), codes, model.terms, *stored, out, threads)
        if data.keep is not None:
            out[~data.keep] = np.nan
        return model.shaped(out)

    def to_frame(self, backend: str | None = None) -> Any:
        """Return a table with one row per fit, and per target if there are several.

        `backend` is "pandas", "polars" or "pyarrow"; by default that of X, or else pandas. A term
        named like one of the table's own columns gets the prefix ``coef_``.

        Examples
        --------
        >>> list(gf.fit_groups([1, 2, 3], [3, 5, 6], [0, 0, 0]).to_frame().columns)
        ['key', 'intercept', 'x0', 'stderr_intercept', 'stderr_x0', 'r2', 'n_rows', 'status']
        """
        from gramfit._input.frames import to_frame

        schema, picks = self._model.schema, self._model.picks

        def per_fit(values: Array) -> Any:
            repeated = np.repeat(values, schema.n_targets)
            return repeated.tolist() if repeated.dtype.kind in "OU" else repeated

        keys = self.keys
        if keys.dtype.kind in "mM" and keys.dtype != "M8[D]":  # the units that every backend has
            keys = keys.astype(np.promote_types(keys.dtype, f"{keys.dtype.kind}8[ms]"))
        columns = {"key": per_fit(keys)}
        if self._crossed:
            columns = {f"key{j}": list(v) for j, v in enumerate(zip(*columns["key"], strict=True))}
        if schema.y_shape:
            columns["target"] = schema.target_names() * len(self)
        last = {
            "r2": self._all.r2.flatten(),
            "n_rows": per_fit(self.n_rows),
            "status": per_fit(self.status),
        }
        tables = {"": self._all.params[:, picks]} | (
            {} if self._model.options.l2 else {"stderr_": self._all.stderr[:, picks]}
        )
        for prefix, table in tables.items():
            for t, name in enumerate(self.param_names):
                label = prefix + name
                while label in columns or label in last:
                    label = f"coef_{label}"
                columns[label] = table[:, t].flatten()
        return to_frame(columns | last, backend or schema.backend or "pandas")

    def __getitem__(self, key: Any) -> Group:
        """The fit of one of the `keys`."""
        places = self._places(key)
        if len(places) != 1:
            raise KeyError(f"{len(places) or 'no'} fits have the key {key!r}")
        return Group(self, int(places[0]))

    def __contains__(self, key: Any) -> bool:
        return len(self._places(key)) > 0

    __iter__ = None  # which Python would otherwise make of the keys 0, 1, …

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """One object, which numpy would otherwise take for a sequence, having a length and keys."""
        return np.fromiter([self], object).reshape(())

    @property
    def _crossed(self) -> bool:
        """Whether the groups are by several columns."""
        keys = self.keys
        return len(keys) > 0 and all(isinstance(k, tuple) and len(k) == len(keys[0]) for k in keys)

    def _places(self, key: Any) -> Array:
        keys, wanted = self.keys, np.empty((), object)
        wanted[()] = key  # a tuple stays one key
        if keys.dtype.kind in "mM" and not isinstance(key, Number):
            with suppress(TypeError, ValueError):
                wanted = np.asarray(
                    keys.dtype.type(key.to_numpy() if hasattr(key, "to_numpy") else key)
                )
        elif keys.dtype != object and np.isscalar(key):
            wanted = np.asarray(key)
        return np.flatnonzero(keys == wanted)

    def __len__(self) -> int:
        return len(self.keys)

    def __repr__(self) -> str:
        counts = zip(STATUSES, np.bincount(self._all.status), strict=False)
        outcome = ", ".join(f"{count} {status}" for status, count in counts if count)
        return f"Fits({len(self)} {'groups' if self._all.grouped else 'windows'}: {outcome})"

    def _shaped(self, values: Floats) -> Floats:
        return frozen(self._model.shaped(values))

    def __getstate__(self) -> dict[str, Any]:
        return storage.fits_state(self._all)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Fits.__init__(self, storage.restore_fits(state))


def estimates_of(fits: Fits) -> Estimates:
    """What the fits are made of, for the rest of the package."""
    return fits._all  # noqa: SLF001
