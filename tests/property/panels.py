"""Drawn panels, and the model with all of their dummies in rational arithmetic.

The long form is ``python -m tests.property.panels FIRST COUNT``.
"""

import itertools
import pickle
import sys
import warnings
from collections import Counter
from fractions import Fraction

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from flint import fmpq, fmpq_mat

import gramfit as gf

from .judge import DIGITS, STDERR_DIGITS, Verdict
from .tables import KINDS

WILD = 8  # the spread of the logarithms of weights that span some 15 orders of magnitude
LINKS = {
    "mixed": lambda rng, first, k: rng.integers(0, k, len(first)),
    "nested": lambda rng, first, k: first % k,
    "ring": lambda rng, first, k: np.arange(len(first)) % k,
    "movers": lambda rng, first, k: (first + (rng.random(len(first)) < 0.15)) % k,
    "islands": lambda rng, first, k: 3 * (first % 3) + rng.integers(0, 3, len(first)),
    "rare": lambda rng, first, k: np.minimum(rng.geometric(3 / (k + 3), len(first)), 2 * k),
}


def draw(seed):
    """A frame, and the options to fit it with."""
    rng = np.random.default_rng([seed, 14])
    n = int(rng.choice([24, 60, 130]))
    first = np.sort(rng.integers(0, rng.integers(2, n // 3), n))
    factors = {"f0": first}
    for f in range(1, rng.choice([1, 2, 2, 3, 4])):
        factors[f"f{f}"] = LINKS[rng.choice(list(LINKS))](rng, first, rng.integers(2, n // 6))
    of_levels = [rng.integers(-9, 9, n)[codes] for codes in factors.values()]
    columns = {f"x{j}": KINDS[rng.choice(list(KINDS))](rng, n) for j in range(rng.integers(1, 4))}
    extra = rng.choice(["", "", "", "explained", "dependent", "dwarfed"])
    if extra:
        columns["z"] = {
            "explained": sum(of_levels),
            "dependent": (count := rng.poisson(3, n)) + of_levels[-1],
            "dwarfed": 10 ** rng.integers(3, 15) * sum(of_levels) + count,
        }[extra]
        columns |= {"count": count} if extra == "dependent" else {}
    noise = rng.choice([1, 1, 1, 1e-9]) * rng.normal(size=n)
    y = columns["x0"] / 2 + rng.choice([1, 1e4]) * sum(of_levels) + noise
    frame = pd.DataFrame(columns | factors | {"y": y})
    options = {"y": "y", "absorb": list(rng.permutation(list(factors)).tolist())}
    if rng.random() < 0.2:
        frame["y2"], options["y"] = rng.poisson(2, n), ["y", "y2"]
    if rng.random() < 0.4:
        weights = rng.lognormal(0, rng.choice([0.5, 3, WILD]), n) * (rng.random(n) > 0.05)
        frame["w"], options["weights"] = weights, "w"
    if rng.random() < 0.2:
        frame["y"], options["missing"] = frame.y.mask(rng.random(n) < 0.1), "drop"
    if not extra and rng.random() < 0.3:
        options["degree"] = 2
    kind = rng.choice(["classical", "ridge", "HC1", "cluster", "cluster"])
    if kind == "ridge":
        options["l2"] = float(rng.choice([1e-3, 1, 100]))
    elif kind != "classical":
        options["cov_type"] = str(kind)
    if kind == "cluster":
        frame["c"] = rng.integers(0, 12, n)
        options["clusters"] = ["c", "f0"][: rng.integers(1, 3)] if rng.random() < 0.6 else ["f0"]
        frame = frame if "c" in options["clusters"] else frame.drop(columns="c")
    return frame.sample(frac=1, random_state=seed) if rng.random() < 0.5 else frame, options


def rational(values):
    return np.array([fmpq(*value.as_integer_ratio()) for value in values.tolist()], object)


def product(*arrays):
    total = fmpq_mat(arrays[0].tolist())
    for array in arrays[1:]:
        total *= fmpq_mat(array.tolist())
    return np.array(total.tolist(), object)


def inverse(square):
    return np.array(fmpq_mat(square.tolist()).inv().tolist(), object)


def floats(values):
    return np.vectorize(lambda q: float(Fraction(int(q.p), int(q.q))), [float])(values)


def echelon(matrix):
    """The first independent columns, and those of them that take part in no dependence."""
    reduced, rank = fmpq_mat(matrix.tolist()).rref()
    used = np.array(reduced.tolist(), object)[:rank] != 0
    basis = used.argmax(axis=1)
    return basis, basis[used.sum(axis=1) == 1]


def dummies(frame, names):
    return np.hstack([pd.get_dummies(frame[name]).to_numpy(int) for name in names]).astype(object)


def without_singletons(frame, names):
    while (lone := sum(~frame[name].duplicated(keep=False) for name in names) > 0).any():
        frame = frame[~lone]
    return frame


class Dummies:
    """Least squares on the terms and every dummy, by partialling the latter out exactly."""

    def __init__(self, frame, options):
        self.options, self.factors = options, options["absorb"]
        self.live = frame = frame[frame.y.notna() & (frame.get("w", 1) > 0)]
        self.core = without_singletons(frame, self.factors)
        features = [rational(frame[c]) for c in frame if c[0] in "xz" or c == "count"]
        terms = [x**power for power in range(1, options.get("degree", 1) + 1) for x in features]
        targets = [rational(frame[c]) for c in frame if c[0] == "y"]
        self.w = w = rational(frame.w if "w" in frame else np.ones(len(frame)))[:, None]
        d = dummies(frame, self.factors)
        d = d[:, echelon(product(d.T, d))[0]]
        z = np.column_stack(terms + targets)
        within = z - product(d, product(inverse(product(d.T, w * d)), product(d.T, w * z)))
        self.x, y, p = within[:, : len(terms)], within[:, len(terms) :], len(terms)
        gram = product(self.x.T, w * self.x)
        gram += np.eye(p, dtype=int) * fmpq(*options.get("l2", 0).as_integer_ratio())
        self.basis, self.determined = echelon(gram)
        self.bread = np.zeros((p, p), object)
        self.coef = np.full((p, len(targets)), fmpq(0))
        if len(self.basis):
            self.bread[np.ix_(self.basis, self.basis)] = inverse(gram[self.basis][:, self.basis])
            span = gram[:, self.basis]  # in which the answer of least norm lies
            pull = product(self.x.T, w * y)
            self.coef = product(span, inverse(product(span.T, gram, span)), span.T, pull)
        self.residuals = y - product(self.x, self.coef)
        self.fitted = floats(z[:, p:] - self.residuals)
        self.rss = floats((w * self.residuals**2).sum(axis=0))

    def freedom(self, clusters=()):
        nested = [
            f
            for f in self.factors
            if any(self.core.groupby(f)[c].nunique().max() == 1 for c in clusters)
        ]
        core = self.core.assign(**dict.fromkeys(nested, 0))
        pair = dummies(core, self.factors[:2])
        levels = len(echelon(product(pair.T, pair))[0])
        levels += sum(core[f].nunique() - 1 for f in self.factors[2:])
        return len(core) - len(self.basis) - levels

    def classical_errors(self):
        variances = floats(self.bread.diagonal() + fmpq(0))
        return np.sqrt(np.outer(variances, self.rss / max(self.freedom(), 1)))

    def stderr(self):
        kind, n = self.options.get("cov_type"), len(self.core)
        if kind is None:
            return self.classical_errors()
        clusters = self.options.get("clusters", [])
        factor, groupings = n / self.freedom(), [(1, np.arange(len(self.live)))]
        if clusters:
            count = min(self.core[c].nunique() for c in clusters)
            factor = count / (count - 1) * (n - 1) / self.freedom(clusters)
            groupings = [
                (-((-1) ** size), self.live.groupby(list(ways)).ngroup().to_numpy())
                for size in (1, 2)
                for ways in itertools.combinations(clusters, size)
            ]
        variances = []
        for e in self.residuals.T:
            shares = product(self.w * e[:, None] * self.x, self.bread)
            sums = [(s, product(np.eye(g.max() + 1, dtype=int)[g].T, shares)) for s, g in groupings]
            variances.append(floats(sum(s * (each**2).sum(axis=0) for s, each in sums)))
        return np.sqrt(np.abs(factor * np.transpose(variances)))


def fits(frame, options, rng):
    """The fit by way of each kind of source."""
    yield "memory", lambda: gf.least_squares(frame, **options)
    cuts = np.unique([0, *rng.integers(0, len(frame), 3), len(frame)])
    parts = [frame.iloc[a:b] for a, b in itertools.pairwise(cuts)]
    yield "batches", lambda: pickle.loads(pickle.dumps(gf.least_squares(parts, **options)))
    if rng.random() < 0.1:
        with dask.config.set(scheduler="synchronous"):
            yield "dask", lambda: gf.least_squares(dd.from_pandas(frame, npartitions=3), **options)


def judged(exact, make_fit, where):
    verdict, options = Verdict(where), exact.options
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            fit = make_fit()
        except ValueError as error:  # the one refusal that the promise allows
            weights = floats(exact.w)
            if "tied together too weakly" not in str(error) or weights.max() < 1e10 * weights.min():
                raise
            return Verdict(where, skipped=True)
    said = Counter(warning.category for warning in caught)
    verdict.equal("accuracy warnings", said[gf.AccuracyWarning], 0)
    verdict.equal("rank warnings", said[gf.RankWarning], len(exact.determined) < len(exact.coef))
    verdict.equal("rows", fit.n_rows, len(exact.core))
    verdict.equal("singletons", fit.n_singletons, len(exact.live) - len(exact.core))
    coef = floats(exact.coef)
    scale = np.abs(coef)
    scale[exact.determined] = np.maximum(scale, exact.classical_errors())[exact.determined]
    scale = np.where(scale > 0, scale, np.abs(coef).max(initial=1))
    verdict.close("coef", fit.params.reshape(coef.shape), coef, scale, DIGITS)
    fitted = fit.predict(exact.live).reshape(exact.fitted.shape)
    parts = np.abs(exact.live[[c for c in exact.live if c == "z"]].to_numpy()).max(initial=0)
    size = np.abs(exact.fitted).max(axis=0) + parts * np.abs(coef[-1])
    verdict.close("fitted", fitted, exact.fitted, size, DIGITS - 2)
    if "l2" in options or exact.freedom() <= 0:
        return verdict
    verdict.equal("df_resid", fit.df_resid, exact.freedom())
    stderr, want = fit.stderr.reshape(coef.shape), exact.stderr()
    verdict.equal("gaps", np.isnan(np.delete(stderr, exact.determined, axis=0)).all(), True)
    known = np.zeros(coef.shape, bool)
    known[exact.determined] = (want > 1e-3 * exact.classical_errors())[exact.determined]
    if not said[UserWarning]:  # which says that a negative variance was raised
        verdict.close("stderr", stderr[known], want[known], want[known], STDERR_DIGITS)
    return verdict


def failures(seed):
    """A line for each fit of one panel that breaks the promise; None if it cannot be fitted."""
    frame, options = draw(seed)
    live = frame[frame.y.notna() & (frame.get("w", 1) > 0)]
    core = without_singletons(live, options["absorb"])
    if len(core) < 8 or any(core[c].nunique() < 2 for c in options.get("clusters", ())):
        return None
    exact, rng = Dummies(frame, options), np.random.default_rng(seed)
    verdicts = (judged(exact, make_fit, where) for where, make_fit in fits(frame, options, rng))
    return [f"panel {seed} {v.where}: {v.faults} | {options}" for v in verdicts if v.faults]


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    outcomes = Counter()
    for seed in range(first, first + count):
        lines = failures(seed)
        outcomes["skipped" if lines is None else "wrong" if lines else "right"] += 1
        print(*lines or (), sep="\n", end="\n" * bool(lines), flush=True)
    print(dict(outcomes))
