"""What a fit keeps of its absorbed factors."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Array, Floats, frozen
from gramfit._errors import UnavailableError
from gramfit._input.data import Data
from gramfit._input.factors import Factors, located
from gramfit._input.labels import Labels


class Effects(NamedTuple):
    """The levels of one absorbed factor, and what each adds to a prediction.

    Examples
    --------
    >>> fit = gf.least_squares([1, 2, 1, 2], [3, 5, 13, 15], absorb=["a", "a", "b", "b"])
    >>> levels, values = fit.effects[0]
    >>> dict(zip(levels.tolist(), values.round(9).tolist()))
    {'a': 1.0, 'b': 11.0}
    """

    levels: Array
    values: Floats  #: shape (levels,), or (levels, k) for k targets


class Absorbed(NamedTuple):
    """Each list has an entry for each of the schema's absorbed factors."""

    columns: list[Any]  # the name, or the list of names, that it was read from; else None
    levels: list[Array]
    values: list[Floats]  # levels × targets, to be added to the solution's predictions
    sizes: list[int]  # its levels without the singletons
    components: int  # that the first two factors make
    n_singletons: int
    total_norms: Floats  # of the targets about their means

    def parameters(self, nested: frozenset[int] = frozenset()) -> int:
        """How many the effects stand for. A factor that is nested in clusters counts as 1 level."""
        sizes = [1 if f in nested else size for f, size in enumerate(self.sizes)]
        return sum(sizes) - (len(sizes) - 1) - (0 if nested & {0, 1} else self.components - 1)

    def effects(
        self, names: tuple[Hashable, ...], intercepts: Floats, flat: bool
    ) -> dict[Hashable, Effects]:
        """The first factor takes the intercept."""
        values = [self.values[0] + intercepts, *self.values[1:]]
        return {
            name: Effects(frozen(levels, None).view(), frozen(v[:, 0] if flat else v[:]))
            for name, levels, v in zip(names, self.levels, values, strict=True)
        }

    def wanted(self, names: tuple[Hashable, ...], X: Any, absorb: Any) -> Factors:
        """Where new rows have their labels: in `absorb`, or else in the fitted columns."""
        if given := Factors.given(X, absorb):
            if len(given.absorb) != len(names):
                raise ValueError(
                    f"absorb has {len(given.absorb)} factors, but the fit has {len(names)}"
                )
            if given.absorb.keys() == set(names):
                return Factors({name: given.absorb[name] for name in names}, {})
            return Factors(dict(zip(names, given.absorb.values(), strict=True)), {})
        if any(column is None for column in self.columns):
            raise TypeError("the fit absorbed arrays of labels; pass the new rows' as absorb=")
        return Factors(dict(zip(names, self.columns, strict=True)), {})

    def recoded(self, data: Data, lenient: bool) -> Data:
        """With codes by the fit's levels. If `lenient`, rows with other labels are left out."""
        factors = {}
        given = data.factors.absorb.items() if data.factors else ()
        for (name, labels), levels in zip(given, self.levels, strict=True):
            factors[name] = Labels(codes := located(labels, levels), levels)
            if codes.min(initial=0) >= 0:
                continue
            live = data.live()
            strangers = np.flatnonzero(codes == -2 if live is None else (codes == -2) & live)
            if len(strangers) and not lenient:
                label = labels.keys[labels.codes[strangers[:1]]].tolist()[0]
                raise ValueError(
                    f"the absorbed factor {name!r} holds {label!r} at row {strangers[0]}, which is "
                    f'not among its {len(levels)} known levels; unknown="nan" passes over such rows'
                )
            data = data.only(codes >= 0)
        return data._replace(factors=Factors(factors, {}))

    def offsets(self, data: Data) -> Floats:
        """Each row's sum of effects, for data that has been `recoded`."""
        if data.factors is None:
            raise UnavailableError("this is not available for a fit with absorbed effects")
        pairs = zip(self.values, data.factors.absorb.values(), strict=True)
        return np.asarray(sum(v.take(labels.codes, axis=0, mode="clip") for v, labels in pairs))
