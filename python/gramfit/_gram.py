"""The sums that least squares needs, as a value that grows and adds."""

import copy
import threading
from collections.abc import Mapping
from typing import Any

from gramfit import _core
from gramfit._arguments import Categorical, declared_levels
from gramfit._batches import batches, in_batch
from gramfit._data import Data, Reader
from gramfit._errors import BadValue
from gramfit._fit import Fit
from gramfit._lazy import is_dask
from gramfit._model import Model, make_model
from gramfit._options import choice, flag, integer, thread_count, threads_for
from gramfit._progress import progress_bar
from gramfit._storage import FORMAT, check_format


def sum_rows(model: Model, data: Data, threads: int | None, indices: Any = None) -> _core.Gram:
    """The core's Gram of all rows, or of those listed. `data` has been through `model.view`."""
    try:
        return _core.gram(data, model.terms, indices, threads_for(data.rows * model.size, threads))
    except BadValue as bad:
        raise data.explain(bad) from None


class Gram:
    """The cross-products of the rows seen so far: exact least squares, one chunk at a time.

    Its size does not depend on the number of rows. Neither the sizes of the chunks nor the order in
    which Grams are added changes the answer beyond the promised digits. The options are those of
    `least_squares`.

    Examples
    --------
    >>> early = gf.Gram(degree=2).update([0, 1], [1, 2])
    >>> late = gf.Gram(degree=2).update([2, 3], [5, 10])
    >>> (early + late).solve().predict([4])
    array([17.])
    """

    def __init__(
        self,
        *,
        degree: int = 1,
        interactions: bool = False,
        intercept: bool = True,
        missing: str = "raise",
        categorical: Categorical = None,
        threads: int | None = None,
    ) -> None:
        self._options = {
            "degree": integer("degree", degree, 0),
            "interactions": flag("interactions", interactions),
            "intercept": flag("intercept", intercept),
        }
        self._missing = choice("missing", missing, ("raise", "drop"))
        self._categorical: Categorical = None
        if categorical is not None:
            levels: Mapping[Any, Any] = declared_levels(categorical)
            self._categorical = levels if isinstance(categorical, Mapping) else tuple(levels)
        self._threads = None if threads is None else thread_count(threads)
        self._model: Model | None = None
        self._sums: _core.Gram | None = None  # never changed, only replaced
        self._n_dropped = 0
        self._weighted = False
        self._lock = threading.Lock()

    @property
    def n_rows(self) -> int:
        """The number of rows with weight so far."""
        return self._sums.rows if self._sums else 0

    @property
    def n_dropped(self) -> int:
        """The number of rows left out under ``missing="drop"``."""
        return self._n_dropped

    def update(self, X: Any, y: Any, weights: Any = None) -> "Gram":
        """Add rows in place, and return the Gram. If that fails, it stays as it was.

        The arguments are those of `least_squares`, for rows in memory or a Dask collection. The
        first rows settle the columns; later frames must have the same ones, in any order.

        Examples
        --------
        >>> gf.Gram().update([1, 2], [3, 5]).update([3], [7]).n_rows
        3
        """
        if is_dask(X):
            return self._consume(X, y, weights, progress=False)
        return self._absorb(self._of(self._read(X, y, weights)))

    def solve(self, *, l2: float = 0, l1: float = 0, positive: bool = False) -> Fit:
        """Return the fit to the rows so far, with classical inference. The Gram can go on growing.

        Examples
        --------
        >>> gf.Gram().update([-1, 0, 1], [99, 100, 101]).solve(l2=2).params
        array([100. ,   0.5])
        """
        return self._solve(l2=l2, l1=l1, positive=positive)._warn_of_trouble()

    def __add__(self, other: "Gram") -> "Gram":
        if not isinstance(other, Gram):
            return NotImplemented
        return copy.copy(self)._absorb(copy.copy(other))

    def __radd__(self, other: int) -> "Gram":
        """Let `sum` start from 0."""
        return copy.copy(self) if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in self._options.items())
        return f"Gram({options}; {self.n_rows} rows)"

    @staticmethod
    def _behind(fit: Fit) -> "Gram":
        """The Gram that an exact fit was solved from, to add more rows to."""
        model = fit._model
        if fit._solution.gram is None:
            raise ValueError("the fit has far more terms than rows, and kept no Gram to add to")
        gram = Gram(degree=model.degree, interactions=model.interactions, intercept=model.intercept)
        gram._model, gram._sums = model, fit._solution.gram
        gram._n_dropped, gram._weighted = fit.n_dropped, fit._weighted
        return gram

    def _read(self, X: Any, y: Any, weights: Any) -> Data:
        if y is None:
            raise TypeError("y is required")
        like = self._model.schema if self._model else None
        reader = Reader(self._missing, self._categorical, like, partial=True, closed=True)
        return reader.read(X, y, weights)

    def _of(self, data: Data) -> "Gram":
        """A Gram with these options, of that data alone."""
        part = self._emptied()
        if data.rows:
            part._model = make_model(data.schema, *self._options.values())
            sums = sum_rows(part._model, part._model.view(data), self._threads)
            part._sums = sums if sums.rows else None
            part._n_dropped, part._weighted = data.n_dropped, data.weights is not None
        return part

    def _emptied(self) -> "Gram":
        empty = copy.copy(self)
        empty._sums, empty._n_dropped, empty._weighted = None, 0, False
        return empty

    def _absorb(self, other: "Gram") -> "Gram":
        for name, value in self._options.items():
            if other._options[name] != value:
                raise ValueError(
                    f"these Grams do not add: {name}={value} against {other._options[name]}"
                )
        with self._lock:
            model = self._model or other._model
            if model and other._model and (why := model.schema.difference(other._model.schema)):
                raise ValueError(f"these rows do not add to the Gram: {why}")
            sums = self._sums or other._sums
            if model and self._sums and other._sums:
                threads = threads_for(model.size**2, self._threads)
                sums = _core.merge([self._sums, other._sums], model.terms, threads)
            self._model, self._sums = model, sums
            self._n_dropped += other._n_dropped
            self._weighted |= other._weighted
        return self

    def _consume(self, X: Any, y: Any, weights: Any, progress: bool) -> "Gram":
        """Add a Dask collection, or all of an iterable of batches."""
        if is_dask(X):
            from gramfit import _dask

            return self._absorb(_dask.gram_of(self, X, y, weights, flag("progress", progress)))
        with progress_bar(progress, None, " rows") as report:
            for index, batch in enumerate(batches(X, y, weights)):
                with in_batch(index):
                    self.update(*batch)
                report(self.n_rows)
        return self

    def _parts(self, **changes: Any) -> tuple[_core.Gram, Model]:
        if self._sums is None or self._model is None:
            raise ValueError("there are no rows to fit: none were given, or none has weight")
        return self._sums, self._model.replace(**changes)

    def _solve(self, **objective: Any) -> Fit:
        sums, model = self._parts(**objective)
        threads = threads_for(model.size**2, self._threads)
        return self._annotate(Fit(sums.solve(model.objective, threads), model))

    def _annotate(self, fit: Fit) -> Fit:
        return fit._note(
            n_dropped=self._n_dropped,
            _weighted=self._weighted,
            _missing=self._missing,
            _threads=self._threads,
        )

    def __copy__(self) -> "Gram":
        twin = object.__new__(Gram)
        with self._lock:
            twin.__dict__.update(self.__dict__, _lock=threading.Lock())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "options": self._options
            | {
                "missing": self._missing,
                "categorical": self._categorical,
                "threads": self._threads,
            },
            "model": self._model and self._model.state(),
            "sums": self._sums and _core.state_of(self._sums),
            "n_dropped": self._n_dropped,
            "weighted": self._weighted,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, "Gram")
        Gram.__init__(self, **state["options"])
        self._n_dropped, self._weighted = state["n_dropped"], state["weighted"]
        if state["model"]:
            self._model = Model.restore(state["model"])
            self._sums = state["sums"] and _core.restore_gram(state["sums"], self._model.terms)
