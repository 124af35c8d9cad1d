"""The sums that least squares needs, as a value that grows and adds."""

import os
import threading
from typing import Any, NamedTuple

import numpy as np

from gramfit._input.arguments import spelled_out
from gramfit._input.buffer import Buffer, capacity_for, form_of, layout_of
from gramfit._input.containers import batches, in_batch, is_dask, is_frame, progress_bar
from gramfit._input.data import Data, Reader
from gramfit._input.factors import Factors
from gramfit._input.fields import kind_of
from gramfit._input.growth import origins, widened
from gramfit._input.scans import is_scan
from gramfit._input.schema import Schema
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._options import Categorical, Options, flag
from gramfit._results import storage
from gramfit._results.estimate import Estimate
from gramfit._results.fit import Fit
from gramfit._solvers.call import as_frame, formula_options, refuse_beyond

_NO_ROWS = "there are no rows to fit: none were given, or none has weight"
_SHAPING = ("degree", "interactions", "intercept")  # the options that sums depend on


class Sums(NamedTuple):
    """What is kept of some rows. Adding makes new sums, so a failure changes nothing."""

    options: Options
    model: Model | None = None  # None until rows have settled the columns
    gram: core.Gram | None = None  # None until one has weight
    n_dropped: int = 0
    weighted: bool = False

    @property
    def n_rows(self) -> int:
        return self.gram.rows if self.gram else 0

    def read(
        self,
        X: Any,
        y: Any,
        weights: Any,
        factors: Factors | None = None,
        like: Schema | None = None,
    ) -> Data:
        if y is None:
            raise TypeError("y is required")
        known = self.model.schema if self.model else None
        like = known._replace(levels=like.levels) if known and like else known
        return Reader(self.options, like, partial=True, closed=True).read(
            X, y, weights, factors=factors
        )

    def admitting(self, data: Data) -> "Sums":
        """With the columns of some rows checked and their tallies added, but nothing summed."""
        model = make_model(data.schema, self.options)
        total = self.plus(Sums(self.options, model, None, data.n_dropped, data.weights is not None))
        return total if self.gram else total._replace(model=model)

    def plus_data(self, data: Data) -> "Sums":
        if not data.rows:
            return self
        total = self.admitting(data)
        model = total.settled()
        gram = model.gram(model.view(data), total.gram)
        if gram.rows:
            return total._replace(gram=gram)
        # Rows without weight settle the columns, but not their kinds.
        schema = data.schema._replace(kinds=(), y_kinds=())
        return total._replace(model=self.model or make_model(schema, self.options))

    def plus_rows(self, X: Any, y: Any, weights: Any, progress: bool = False) -> "Sums":
        """With rows that are in memory or a Dask collection."""
        if not is_dask(X):
            return self.plus_data(self.read(X, y, weights))
        from gramfit._input import dask

        empty = Sums(self.options.alone(), self.model)
        return self.plus(
            dask.sum_blocks(empty.plus_rows, Sums.plus, X, {"y": y, "weights": weights}, progress)
        )

    def plus(self, other: "Sums") -> "Sums":
        for name in ("formula", *_SHAPING):
            if (ours := getattr(self.options, name)) != (theirs := getattr(other.options, name)):
                raise ValueError(f"these Grams do not add: {name}={ours!r} against {theirs!r}")
        if self.model and other.model:
            fixed = spelled_out(self.options.categorical) | spelled_out(other.options.categorical)
            ours = widened(self.model.schema, other.model.schema, fixed)
            if why := ours.difference(
                widened(other.model.schema, ours, fixed, True), self.options.degree
            ):
                raise ValueError(f"these rows do not add to the Gram: {why}")
            return self.recoded(ours).plus_alike(other.recoded(ours))
        return self.plus_alike(other)

    def recoded(self, like: Schema) -> "Sums":
        """The same rows' sums, for levels that include theirs."""
        old = self.settled()
        if old.schema.levels == like.levels:
            return self
        model, gram = make_model(old.schema._replace(levels=like.levels), self.options), self.gram
        if gram and self.options.degree:
            gram = core.recoded(gram, model.terms, origins(old.schema, model.schema))
        return self._replace(model=model, gram=gram)

    def plus_alike(self, other: "Sums") -> "Sums":
        """`plus`, for sums that are known to have the same columns."""
        model = other.model if other.gram and not self.gram else self.model or other.model
        gram = self.gram or other.gram
        if model and self.gram and other.gram:
            gram = core.merge([self.gram, other.gram], model.terms, model.threads(model.size))
        if model and model.options is not self.options:
            model = make_model(model.schema, self.options)
        n_dropped, weighted = self.n_dropped + other.n_dropped, self.weighted or other.weighted
        return Sums(self.options, model, gram, n_dropped, weighted)

    def settled(self) -> Model:
        if self.model is None:
            raise ValueError(_NO_ROWS)
        return self.model

    def whole(self) -> core.Gram:
        if self.gram is None:
            raise ValueError(_NO_ROWS)
        self.settled().check_levels()
        return self.gram

    def solve(self, **objective: Any) -> Estimate:
        gram, model = self.whole(), self.settled().replace(**objective)
        solution = gram.solve(model.objective, model.threads(model.size))
        return Estimate(solution, model, self.n_dropped, self.weighted)

    def state(self) -> storage.State:
        schema = self.model.schema if self.model else None
        sums = self.gram and core.state_of(self.gram)
        tally = {"n_dropped": self.n_dropped, "weighted": self.weighted}
        return storage.state_of(self.options, schema, sums=sums, **tally)

    @staticmethod
    def restore(state: storage.State) -> "Sums":
        return Sums(*storage.restore_sums(state))

    def __reduce__(self) -> tuple[Any, ...]:
        """For the way between Dask's workers."""
        return Sums.restore, (self.state(),)


class Accumulator:
    """Sums that grow in place. Small batches are checked as they come, but summed together.

    Its state changes by single assignments, so neither a failure nor a fork finds it half made.
    """

    def __init__(self, sums: Sums) -> None:
        # Sums whose tallies include the buffer's; the buffer; its rows; and those with weight.
        self._state: tuple[Sums, Buffer | None, int, int] = (sums, None, 0, 0)
        # A caller who takes the total after each batch would fill a buffer for nothing.
        self._taken = bool(sums.gram)
        self.options = sums.options

    @property
    def n_rows(self) -> int:
        sums, _, _, live = self._state
        return sums.n_rows + live

    @property
    def n_dropped(self) -> int:
        return self._state[0].n_dropped

    def total(self) -> Sums:
        """The sums of all rows. The buffer is given up."""
        self._state = (sums := self._summed(), None, 0, 0)
        self._taken = bool(sums.gram)
        return sums

    def unsummed(self) -> tuple[Model, Data] | None:
        """All of the rows, if they are still in the buffer and outnumber the terms."""
        sums, buffer, filled, live = self._state
        if sums.gram or not buffer:
            return None
        model = sums.recoded(buffer.schema).settled()
        model.check_levels()
        return (model, buffer.first(filled)) if live > model.size else None

    def add(self, X: Any, y: Any, weights: Any) -> None:
        sums, buffer, filled, live = self._state
        form = form_of(X, y, weights)
        if buffer and form and form == buffer.form and 0 < 2 * len(X) <= buffer.capacity:
            # The reader would take longer than the sums do.
            members = (len(X), (X,), (y,), weights, None, buffer.schema, None, None, None, None)
            self._hold(tuple.__new__(Data, members), buffer)
        elif is_dask(X):
            self._state = (self._summed().plus_rows(X, y, weights), None, 0, 0)
        elif not is_frame(X) and is_scan(X):
            more = read_pieces(self.options, X, y, weights, False).total()
            self._state = (self._summed().plus(more), None, 0, 0)
        elif (data := sums.read(X, y, weights, like=buffer.schema if buffer else None)).rows:
            settled = sums.model and sums.model.schema.levels == data.schema.levels
            model = sums.settled() if settled else make_model(data.schema, self.options)
            capacity = capacity_for(data, model.size, self.options.degree)
            if 2 * data.rows > capacity or self._taken:
                self._state, self._taken = (self._summed().plus_data(data), None, 0, 0), False
            elif buffer and buffer.layout == layout_of(data):
                self._hold(data, buffer)
            elif buffer and (wider := buffer.widened(data, capacity, filled)):
                data.check_values(self.options.threads)  # before its levels are taken in
                self._state = (sums, wider, filled, live)
                self._hold(data, wider)
            else:
                # Gaps, and numbers where there were booleans, need the reader for every batch.
                alike = form and data.schema.kinds == (kind_of(X),)
                strict = self.options.missing == "raise"
                self._hold(data, Buffer(data, capacity, form if alike and strict else None))

    def _hold(self, data: Data, buffer: Buffer) -> None:
        sums, present, filled, live = self._state
        if buffer is not present:
            sums, filled, live = self._summed().admitting(data), 0, 0
        else:
            if filled + data.rows > buffer.capacity:
                sums, _, filled, live = self._state = (self._summed(), buffer, 0, 0)
            if data.keep is not None:
                sums = sums._replace(n_dropped=sums.n_dropped + data.n_dropped)
        buffer.write(data, filled)  # first, since copying is the quicker way to fetch the rows
        data.check_values(self.options.threads)
        weighed = data.live()
        if more := data.rows if weighed is None else int(np.count_nonzero(weighed)):
            self._state = (sums, buffer, filled + data.rows, live + more)
        else:  # such rows may settle the columns, but not their kinds
            self._state = (self._summed().plus_data(data), None, 0, 0)

    def _summed(self) -> Sums:
        sums, buffer, filled, _ = self._state
        if not (buffer and filled):
            return sums
        sums = sums.recoded(buffer.schema)
        model = sums.settled()
        return sums._replace(gram=model.gram(model.view(buffer.first(filled)), sums.gram))


def read_pieces(options: Options, X: Any, y: Any, weights: Any, progress: bool) -> Accumulator:
    """Read a Dask collection, or all of an iterable of batches."""
    if is_dask(X):
        return Accumulator(Sums(options).plus_rows(X, y, weights, flag("progress", progress)))
    rows = Accumulator(Sums(options))
    with progress_bar(progress, None, " rows") as report:
        for index, batch in enumerate(batches(X, y, weights)):
            try:
                rows.add(*batch)
            except Exception as error:
                in_batch(error, index)
                raise
            if progress:
                report(rows.n_rows)
    return rows


class Gram:
    """The cross-products of the rows seen so far: exact least squares, one chunk at a time.

    Its size does not grow with the number of rows. Neither the sizes of the chunks nor the order in
    which Grams are added changes the answer beyond the promised digits. The options are those of
    `least_squares`. After a `formula`, `update` takes a frame alone.

    Examples
    --------
    >>> early = gf.Gram(degree=2).update([0, 1], [1, 2])
    >>> late = gf.Gram(degree=2).update([2, 3], [5, 10])
    >>> (early + late).solve().predict([4])
    array([17.])
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        degree: int = 1,
        interactions: bool = False,
        intercept: bool = True,
        missing: str = "raise",
        categorical: Categorical = None,
        threads: int | None = None,
    ) -> None:
        given = dict(locals())
        options = formula_options(formula, given) if isinstance(formula, str) else Options.of(given)
        refuse_beyond(options, "a Gram", instruments=True)
        self._rows = Accumulator(Sums(options))
        self._locks: dict[int, threading.Lock] = {}

    @property
    def n_rows(self) -> int:
        """The number of rows with weight so far."""
        return self._rows.n_rows

    @property
    def n_dropped(self) -> int:
        """The number of rows left out under ``missing="drop"``."""
        return self._rows.n_dropped

    def update(self, X: Any, y: Any = None, weights: Any = None) -> "Gram":
        """Add rows in place, and return the Gram. If that fails, it stays as it was.

        The arguments are those of `least_squares`, for rows in memory or a Dask collection. The
        first rows settle the columns; later frames must have the same ones, in any order.

        Examples
        --------
        >>> gf.Gram().update([1, 2], [3, 5]).update([3], [7]).n_rows
        3
        """
        if (formula := self._rows.options.formula) is not None:
            if y is not None:
                raise TypeError("the formula names the target, so update takes the frame alone")
            X, y = as_frame(X, self._rows.options, {"weights": weights}), formula
        with self._lock():
            self._rows.add(X, y, weights)
        return self

    def solve(self, *, l2: float = 0, l1: float = 0, positive: bool = False) -> Fit:
        """Return the fit to the rows so far, with classical inference. The Gram can go on growing.

        Examples
        --------
        >>> gf.Gram().update([-1, 0, 1], [99, 100, 101]).solve(l2=2).params
        array([100. ,   0.5])
        """
        return Fit(self._sums().solve(l2=l2, l1=l1, positive=positive).warn_of_trouble())

    def __add__(self, other: "Gram") -> "Gram":
        if not isinstance(other, Gram):
            return NotImplemented
        return Gram._of(self._sums().plus(other._sums()))

    def __radd__(self, other: int) -> "Gram":
        """Let `sum` start from 0."""
        return self.__copy__() if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={getattr(self._rows.options, name)}" for name in _SHAPING)
        options = repr(formula) if (formula := self._rows.options.formula) else options
        return f"Gram({options}; {self.n_rows} rows)"

    def __copy__(self) -> "Gram":
        return Gram._of(self._sums())

    def __getstate__(self) -> dict[str, Any]:
        return self._sums().state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._rows, self._locks = Accumulator(Sums.restore(state)), {}

    def _lock(self) -> threading.Lock:
        """One that was held at a fork would never be released in the child, so each has its own."""
        pid = os.getpid()
        return self._locks.get(pid) or self._locks.setdefault(pid, threading.Lock())

    def _sums(self) -> Sums:
        with self._lock():
            return self._rows.total()

    @classmethod
    def _of(cls, sums: Sums) -> "Gram":
        gram = cls()
        gram._rows = Accumulator(sums)
        return gram
