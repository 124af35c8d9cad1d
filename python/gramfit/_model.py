"""The model that the options describe, for data of one schema."""

from functools import lru_cache
from typing import Any

from gramfit import _core
from gramfit._data import Data
from gramfit._options import flag, integer, number
from gramfit._schema import Schema


class Model:
    """Checked options, with the core's terms and objective. Never changed once made."""

    def __init__(
        self,
        schema: Schema,
        degree: int = 1,
        interactions: bool = False,
        intercept: bool = True,
        l2: float = 0,
        l1: float = 0,
        positive: bool = False,
        penalize_intercept: bool = False,
    ) -> None:
        self.schema = schema
        self.degree = integer("degree", degree, 0)
        self.interactions = flag("interactions", interactions)
        self.intercept = flag("intercept", intercept)
        self.l2 = number("l2", l2)
        self.l1 = number("l1", l1)
        self.positive = flag("positive", positive)
        self.penalize_intercept = flag("penalize_intercept", penalize_intercept)
        categories = schema.categories() if self.degree else []
        self.terms = _core.Terms(categories, max(self.degree, 1), self.interactions)
        self.size = len(self.terms)  # the constant included, whether or not it is fitted
        self.first = 0 if self.intercept else 1  # the first term with a parameter
        if self.size == self.first:
            raise ValueError("there is nothing to fit: no features, and intercept=False")
        self.objective = _core.Objective(
            self.intercept, self.l2, self.l1, self.positive, self.penalize_intercept
        )

    def options(self) -> dict[str, Any]:
        names = (
            "degree",
            "interactions",
            "intercept",
            "l2",
            "l1",
            "positive",
            "penalize_intercept",
        )
        return {name: getattr(self, name) for name in names}

    def replace(self, **changes: Any) -> "Model":
        return make_model(self.schema, *(self.options() | changes).values())

    def state(self) -> dict[str, Any]:
        return {"schema": self.schema._asdict(), **self.options()}

    @staticmethod
    def restore(state: dict[str, Any]) -> "Model":
        arguments: dict[str, Any] = state | {"schema": Schema(**state["schema"])}
        return Model(**arguments)

    def view(self, data: Data) -> Data:
        """What the core needs of the data. Features that a constant model ignores are checked."""
        if self.degree:
            return data
        data.check_values()
        return data._replace(features=())

    def term_names(self) -> list[str]:
        """Names such as `a`, `a^2` and `a^2*b`, without the intercept."""
        features = self.schema.feature_names()
        powers: list[dict[int, int]] = [{}]
        for parent, feature in self.terms.factors():
            powers.append(powers[parent] | {feature: powers[parent].get(feature, 0) + 1})
        return [
            "*".join(features[f] + (f"^{k}" if k > 1 else "") for f, k in term.items())
            for term in powers[1:]
        ]


_cached_model = lru_cache(maxsize=64, typed=True)(Model)


def make_model(schema: Schema, *options: Any) -> Model:
    """`Model`, cached: checking the options takes longer than a small fit."""
    try:
        return (
            _cached_model(schema, *options) if schema.columns is None else Model(schema, *options)
        )
    except TypeError:  # an option that cannot be hashed; let its own check name it
        return Model(schema, *options)
