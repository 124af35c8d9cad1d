"""One of many fits, picked by its key."""

from typing import Any

import numpy as np

from gramfit._results.parameter import Parameter, position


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
        from scipy.special import stdtr, stdtrit

        j = position(self.param_names, name)
        columns = [coef := self.params[j]]
        if hasattr(self, "stderr"):
            freedom = self.n_rows - len(self.params) if self.status == "ok" else np.nan
            with np.errstate(divide="ignore", invalid="ignore"):
                t = coef / (error := self.stderr[j])
            half = stdtrit(freedom, 0.975) * error
            columns += [error, t, 2 * stdtr(freedom, -np.abs(t)), coef - half, coef + half]
        return Parameter(*(values if np.ndim(values) else float(values) for values in columns))

    def __repr__(self) -> str:
        shown = zip(self.param_names, self.params, strict=True)
        params = (
            [f"{n}={v:.6g}" for n, v in shown]
            if self.params.shape <= (6,) and self.params.ndim == 1
            else []
        )
        return f"Group({', '.join([str(self.key), f'{self.n_rows} rows', self.status, *params])})"
