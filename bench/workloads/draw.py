"""Drawing workloads. Each depends only on its id, "seed:index", and on the budget."""

import math

import numpy as np

from .interfaces import INTERFACES
from .workload import Workload

MOST_ROWS, MOST_TARGETS = 10_000_000, 3000

#: At a budget of 1, which lets 200 workloads finish in about five minutes on two cores.
MOST_VALUES, MOST_FLOPS = 3e7, 2e10

# How often users bring each.
DATA = {"normal": 1, "skewed": 1, "discrete": 1, "correlated": 1}
DTYPES = {"float64": 7, "float32": 2, "int64": 1}
LAYOUTS = {"C": 9, "Fortran": 3, "pandas": 5, "polars": 3}
PENALTIES = {"none": 9, "ridge": 5, "lasso": 4, "elastic net": 2}
WEIGHTED, SEVERAL_TARGETS = 0.2, 0.15


def draw(seed, index, budget):
    rng = np.random.default_rng([seed, index])

    def pick(odds):
        shares = np.array(list(odds.values()), dtype=float)
        return list(odds)[rng.choice(len(odds), p=shares / shares.sum())]

    def log_uniform(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    def count(low, high):
        return min(int(log_uniform(low, high + 1)), high)

    name = pick({name: interface.odds for name, interface in INTERFACES.items()})
    interface = INTERFACES[name]
    penalty = pick({penalty: PENALTIES[penalty] for penalty in interface.penalties})
    has_l1 = penalty in ("lasso", "elastic net")
    several = interface.several_targets and not has_l1 and rng.random() < SEVERAL_TARGETS
    strength = log_uniform(0.01, 0.5) if has_l1 else log_uniform(1e-4, 1)
    choices = {
        "data": pick(DATA),
        "noise": log_uniform(0.01, 2),
        "dtype": pick(DTYPES),
        "layout": pick(LAYOUTS),
        "weighted": interface.weights and rng.random() < WEIGHTED,
        "penalty": penalty,
        "strength": None if penalty == "none" or interface.grid else strength,
        "seed": int(rng.integers(2**32)),
    }
    while True:  # only the sizes are drawn again, so that the budget does not bias the choices
        rows, features = count(10, MOST_ROWS), count(1, interface.most_features)
        least_span, most_span = interface.spans(rows, features) if interface.spans else (1, 1)
        if least_span > most_span:
            continue
        workload = Workload(
            f"{seed}:{index}",
            name,
            rows,
            features,
            targets=count(2, MOST_TARGETS) if several else 1,
            true_terms=count(1, min(features, rows // 4, 200)) if has_l1 else None,
            span=count(least_span, most_span) if interface.spans else None,
            **choices,
        )
        values = rows * (features + workload.targets) + features * workload.targets
        if values <= budget * MOST_VALUES and interface.flops(workload) <= budget * MOST_FLOPS:
            return workload
