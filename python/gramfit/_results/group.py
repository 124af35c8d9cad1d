"""One of many fits, picked by its key."""

from typing import Any

import numpy as np

from gramfit._brief import spelled
from gramfit._results.parameter import Parameter, position, student_columns


class Group:
    """One group's or one window's part of a `Fits`. Indexing it by a name gives a `Parameter`.

    Its members are `key`, `params`, `param_names`, `coef`, `intercept`, `stderr`, `r2`, `n_rows`
    and `status`. The degrees of freedom of a rank-deficient fit are not kept, so its p values and
    intervals are NaN.

    Examples
    --------
    >>> fits = gf.fit_groups([1, 2, 1, 2], [3, 5, 2, 1], ["a", "a", "b", "b"])
    >>> fits["b"].params, fits["b"]["x0"].coef
    (array([ 3., -1.]), -1.0)
    """

    _MEMBERS = ("params", "coef", "intercept", "stderr", "r2", "n_rows", "status")
    __iter__ = None

    def __init__(self, fits: Any, index: int) -> None:
        self._fits, self._index = fits, index
        self.key, self.param_names = fits.keys[index], fits.param_names

    def __getattr__(self, name: str) -> Any:
        if name not in Group._MEMBERS:
            raise AttributeError(f"a Group has no member {name!r}; it has {Group._MEMBERS}")
        return getattr(self._fits, name)[self._index]

    def __getitem__(self, name: str) -> Parameter:
        j = position(self.param_names, name)
        columns: tuple[Any, ...] = (self.params[j],)
        if hasattr(self, "stderr"):
            freedom = self.n_rows - len(self.params) if self.status == "ok" else np.nan
            columns = student_columns(self.params[j], self.stderr[j], freedom)
        return Parameter(*(values if np.ndim(values) else float(values) for values in columns))

    def __repr__(self) -> str:
        params = spelled(self.params, lambda: self.param_names)
        return f"Group({', '.join([str(self.key), f'{self.n_rows} rows', self.status, *params])})"
