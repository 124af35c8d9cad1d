"""Write the stored pickles, and what each reports: python tests/stored/make.py

They stand for files that users keep. A new format gets a new folder, and a file that exists is
never written again.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gramfit as gf
from gramfit import reference, sklearn

HERE = Path(__file__).parent

# The data are whole numbers over powers of two, so that every platform makes the same.
_k = np.arange(48)
X = np.c_[_k * 7 % 11, _k * 5 % 13] / 4
Y = 1 + X @ [2, -3] + (_k**2 % 17 - 8) / 16
FRAME = pd.DataFrame({"dose": X[:, 0], "site": pd.Categorical(np.array(["a", "b", "c"])[_k % 3])})
FLAGGED = pd.DataFrame({"dose": X[:, 0], "treated": _k % 5 < 2})
DATED = pd.DataFrame(
    {"day": np.datetime64("2024-01-01", "s") + _k.astype("m8[D]"), "dose": X[:, 0]}
)
GROUPED = FRAME.assign(ward=np.where(_k < 2, "tiny", np.where(_k % 2, "odd", "even")))
CLOSE = np.c_[X[:, 0], X[:, 0] + 2.0**-36 * X[:, 1]]
TWICE = np.c_[X, 2 * X[:, 0]]
WIDE = (np.outer(_k[:6] + 1, np.arange(70) + 3) ** 2 % 101 - 50) / 8

#: name: (what makes the object, rows to predict at). A Gram holds the first 20 of those rows.
CASES = {
    "plain": (lambda: gf.least_squares(X, np.c_[Y, Y**2], degree=2, weights=1 + _k % 4), X),
    "frame": (lambda: gf.least_squares(FRAME, Y, cov_type="HC3"), FRAME),
    "clustered": (lambda: gf.least_squares(X, Y, cov_type="cluster", clusters=_k % 7), X),
    "ill_conditioned": (lambda: gf.least_squares(CLOSE, Y), CLOSE),
    "singular": (lambda: gf.least_squares(TWICE, Y), TWICE),
    "singular_stream": (
        lambda: gf.least_squares([(TWICE[:20], Y[:20]), (TWICE[20:], Y[20:])]),
        TWICE,
    ),
    "wide": (lambda: gf.least_squares(WIDE[:5], Y[:5]), WIDE),
    "lasso": (lambda: gf.least_squares(X, Y, degree=2, l1=3), X),
    "boolean": (lambda: gf.least_squares(FLAGGED, Y, degree=2), FLAGGED),
    "no_intercept": (lambda: gf.least_squares(FRAME, Y, intercept=False), FRAME),
    "dates": (lambda: gf.least_squares(DATED, Y), DATED),
    "history": (
        lambda: gf.gradient_descent(X, Y, learning_rate=1e-3, max_iter=9, tol=0, record=3),
        X,
    ),
    "gram": (lambda: gf.Gram(degree=2).update(X[:20] + 1e6, Y[:20]), X + 1e6),
    "singular_gram": (lambda: gf.Gram().update(TWICE[:20], Y[:20]), TWICE),
    "boolean_gram": (lambda: gf.Gram(degree=2).update(FLAGGED[:20], Y[:20]), FLAGGED),
    "no_intercept_gram": (lambda: gf.Gram(intercept=False).update(FRAME[:20], Y[:20]), FRAME),
    "dates_gram": (lambda: gf.Gram().update(DATED[:20], Y[:20]), DATED),
    "groups": (lambda: gf.fit_groups(GROUPED, Y, "ward"), GROUPED),
    "rolling": (lambda: gf.fit_rolling(X[:12], Y[:12], 6), None),
    "k_fold": (lambda: gf.cross_validate(X, Y, degree=[1, 2], l2=[0, 1], folds=3), X),
    "loo": (lambda: gf.cross_validate(X[:12], Y[:12], l2=[0, 1], folds="loo"), X),
    "LinearRegression": (lambda: sklearn.LinearRegression(degree=2).fit(X, Y), X),
    "Ridge": (lambda: sklearn.Ridge([1, 2]).fit(X, np.c_[Y, Y**2]), X),
    "RidgeCV": (lambda: sklearn.RidgeCV().fit(FLAGGED, Y), FLAGGED),
    "Lasso": (lambda: sklearn.Lasso(0.1).fit(X, Y), X),
    "ElasticNet": (lambda: sklearn.ElasticNet(0.1).fit(X, Y), X),
    "SGDRegressor": (
        lambda: sklearn.SGDRegressor(max_iter=3, tol=None, random_state=0).fit(X, Y),
        X,
    ),
    "LassoCV": (lambda: sklearn.LassoCV(alphas=4, cv=2).fit(X, Y), X),
    "compact": (lambda: gf.least_squares(X, Y, degree=2).compact(), X),
    "formula": (lambda: gf.least_squares("y ~ center(dose) * site", FRAME.assign(y=Y)), FRAME),
    "absorbed": (lambda: gf.least_squares(FRAME, Y, absorb="site"), FRAME),
    "source": (gf.datasets.toboggan, None),
    "summary": (lambda: gf.least_squares(X, Y).summary(), None),
    "reference": (
        lambda: reference.gradient_descent(X[:8], Y[:8], max_iter=2, tol=0, record=True),
        X,
    ),
}

#: (folder, name) of every sample. A case has none in the formats that came before it.
STORED = [(path.parent.name, path.stem) for path in sorted(HERE.glob("format*/*.pickle"))]

MEMBERS = [
    *("params", "rss", "r2", "rank", "singular_values", "n_rows", "n_dropped", "n_iter"),
    *("converged", "stderr", "cov", "pvalues", "param_names", "target_names", "cov_type"),
    *("keys", "status", "coef_", "intercept_", "alpha_", "n_iter_", "coef", "low", "high"),
]


def reported(value, rows):
    """All that an object tells, as lists; for a Gram, that of its fit once it has grown further."""
    if isinstance(value, str):
        return {"text": str(value), "html": value._repr_html_()}
    told = {}
    if isinstance(value, gf.Gram):
        value = value.update(rows[20:], Y[20:]).solve()
    elif isinstance(value, gf.CrossValidation):
        told = value._asdict() | {"chosen": list(value.chosen.values())}
        value = told.pop("best")
    told |= {name: getattr(value, name) for name in MEMBERS if hasattr(value, name)}
    if rows is not None:
        groups = ["ward"] if isinstance(value, gf.Fits) else []
        told["predictions"] = value.predict(rows[:12], *groups)
    if history := getattr(value, "history", None):
        told |= {f"history.{name}": v for name, v in history._asdict().items()}
    return {name: np.asarray(v).tolist() for name, v in told.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", gf.RankWarning)
    folder = HERE / f"format{gf.Gram().__getstate__()['format']}"
    folder.mkdir(exist_ok=True)
    for name, (make, rows) in CASES.items():
        stored, report = folder / f"{name}.pickle", folder / f"{name}.json"
        if not stored.exists():
            stored.write_bytes(pickle.dumps(make(), protocol=4))
        if not report.exists():
            report.write_text(json.dumps(reported(pickle.loads(stored.read_bytes()), rows)) + "\n")
