"""The data sets that ship with statsmodels and scikit-learn, as tables."""

from functools import cache

import numpy as np
import pandas as pd
import sklearn.datasets
import statsmodels.datasets

from .tables import Table, with_new_rows

MOST_TERMS = 100

SKLEARN = ["breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine"]
STATSMODELS = [
    *("anes96", "cancer", "ccard", "china_smoking", "co2", "committee", "copper", "cpunish"),
    *("danish_data", "elnino", "engel", "fair", "fertility", "grunfeld", "heart"),
    *("interest_inflation", "longley", "macrodata", "modechoice", "nile", "randhie", "scotland"),
    *("spector", "stackloss", "star98", "statecrime", "strikes", "sunspots"),
]


def names(seed):
    return [f"{data}:{degree}:{seed}" for data in SKLEARN + STATSMODELS for degree in (1, 2, 3)]


def load(name):
    """The table named data:degree:seed. The seed picks as many columns as `MOST_TERMS` allows."""
    data, degree, seed = name.split(":")
    rng = np.random.default_rng([int(seed), int(degree), *data.encode()])
    frame, target = _frame(data)
    table = Table(name, {}, frame[target].to_numpy(float), degree=int(degree), interactions=True)
    for label in rng.permutation(frame.columns.drop(target)):
        column, key = frame[label], f"x{len(table.columns)}"
        if not pd.api.types.is_numeric_dtype(column):
            column, levels = pd.factorize(column)
            table.levels[key] = len(levels)
        table.columns[key] = with_new_rows(np.asarray(column), rng)
        if len(table.terms(table.degree)) > MOST_TERMS:
            del table.columns[key]
            table.levels.pop(key, None)
    table.is_frame = bool(table.levels)
    return table


@cache
def _frame(data):
    """The complete rows, and the name of the target."""
    if data in SKLEARN:
        options = {"scaled": False} if data == "diabetes" else {}
        frame = getattr(sklearn.datasets, f"load_{data}")(as_frame=True, **options).frame
        return frame, frame.columns[-1]
    loaded = getattr(statsmodels.datasets, data).load_pandas()
    frame = loaded.data.dropna(axis=1, how="all").dropna()
    if data == "co2":
        frame = frame.assign(seconds=frame.index.to_numpy("M8[s]").astype(np.int64))
    # A column of names, or one that never changes, is no categorical feature.
    text = frame.select_dtypes(exclude="number").nunique()
    frame = frame.drop(columns=text.index[(text < 2) | (text > 20)])
    target = getattr(loaded, "endog_name", None)
    if not (isinstance(target, str) and target in frame):
        target = frame.select_dtypes("float").columns[-1] if data != "china_smoking" else None
    return frame, target or frame.columns[-1]
