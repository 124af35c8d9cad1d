"""Robust covariances, by one more pass over the rows. What a block contributes adds to the rest."""

from functools import partial
from itertools import accumulate, combinations
from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Array, Floats
from gramfit._errors import warn
from gramfit._input.data import Data
from gramfit._input.factors import Coded, cells, coded, located
from gramfit._input.rows import Rows
from gramfit._native import core
from gramfit._options import integer
from gramfit._results.estimate import Covariance, Estimate
from gramfit._results.inference import LEVERAGE_POWERS, Inference
from gramfit._results.measure import Portable

#: An eigenvalue of a meat this far below 0, beside its largest, is more than rounding.
_INDEFINITE = 1e-9


def sandwich(
    estimate: Estimate, rows: Rows, kind: str, lags: int | None, clusters: list[Array]
) -> Covariance:
    """`clusters` has the keys of each clustering."""
    bare = estimate._replace(model=estimate.model.absorbing(()), absorbed=None)  # it may travel
    inference, scorer = Inference(estimate), _Scorer(bare)
    n, freedom = estimate.solution.rows, inference.df_resid
    lags = 0 if lags is None else integer("lags", lags, 0, n - 1)
    factor = n / freedom if kind == "HC1" and freedom else 1.0
    if clusters:
        scores = rows.sum(partial(scorer.by_cluster, clusters), _ClusterScores.plus)
        if (count := scores.fewest_clusters(len(clusters))) < 2:
            raise ValueError("cov_type='cluster' needs at least two clusters")
        if absorbed := estimate.absorbed:
            freedom += absorbed.parameters() - absorbed.parameters(scores.nested())
        factor, freedom = count / (count - 1) * (n - 1) / (freedom or 1), count - 1
    if inference.df_resid <= 0:
        return inference.covariance._replace(kind=kind, freedom=0)

    threads = estimate.model.threads(n)
    if clusters:
        meats = [_Meat(m) for m in scores.meats(len(clusters), bool(estimate.absorbed), threads)]
    else:
        of_data = partial(scorer.by_row, LEVERAGE_POWERS[kind], lags)
        meats = rows.sum(of_data, partial(_add_meats, lags))
    results = [
        core.robust_covariance(estimate.solution, scorer.classical, k, m.products, m.lone, threads)
        for k, m in enumerate(meats)
    ]
    scales = [scale * factor**0.5 for _, scale in results]
    return Covariance(kind, [unscaled for unscaled, _ in results], scales, freedom, factor)


class _Meat(NamedTuple):
    """As the core's `Meat`."""

    products: Floats
    lone: Floats = np.empty(0)
    head: Floats = np.empty((0, 0))
    tail: Floats = np.empty((0, 0))

    def then(self, later: "_Meat", lags: int) -> "_Meat":
        """With the rows that follow. Each window across the join has 1 to `lags` of these."""
        products = self.products + later.products
        lones = [lone for lone in (self.lone, later.lone) if lone.size]
        if self.tail.size and later.head.size:
            k = np.arange(lags)
            before = self.tail[:, ::-1].cumsum(axis=1).take(k, axis=1, mode="clip")
            after = later.head.cumsum(axis=1).take(k[::-1], axis=1, mode="clip")
            across = before @ after.T / (lags + 1)
            products += across + across.T
        head, tail = np.hstack([self.head, later.head]), np.hstack([self.tail, later.tail])
        lone = np.sum(lones, axis=0) if lones else self.lone
        return _Meat(products, lone, head[:, :lags], tail[:, max(tail.shape[1] - lags, 0) :])


def _add_meats(lags: int, earlier: list[_Meat], later: list[_Meat]) -> list[_Meat]:
    return [a.then(b, lags) for a, b in zip(earlier, later, strict=True)]


def _crossings(ways: int) -> list[tuple[int, ...]]:
    """Each clustering alone, and then each combination of several."""
    return [c for size in range(1, ways + 1) for c in combinations(range(ways), size)]


class _ClusterScores(NamedTuple):
    cells: list[list[Coded]]  # for each crossing of several, what each of its cells lies in
    sums: list[list[Floats]]  # crossings × targets, as the core's `Scores::by_cluster`
    # Absorbed factors × clusterings: each level's cluster or -1, or None if one has several.
    owners: list[list[Array | None]]

    def plus(self, other: "_ClusterScores") -> "_ClusterScores":
        all_cells, sums = [], []
        for ours, theirs, a, b in zip(self.cells, other.cells, self.sums, other.sums, strict=True):
            if not ours:
                all_cells.append(ours)
                sums.append(list(map(np.add, a, b)))
                continue
            pairs = zip(ours, theirs, strict=True)
            (codes, count), joint = cells([(np.append(p[0], q[0]), p[1]) for p, q in pairs])
            all_cells.append(joint)
            sums.append([np.zeros((len(part), count), order="F") for part in a])
            for total, first, second in zip(sums[-1], a, b, strict=True):
                total[:, codes[: first.shape[1]]] = first
                total[:, codes[first.shape[1] :]] += second
        owners = [list(map(_agreed, a, b)) for a, b in zip(self.owners, other.owners, strict=True)]
        return _ClusterScores(all_cells, sums, owners)

    def fewest_clusters(self, ways: int) -> int:
        return min(int(np.count_nonzero(sums[0][-1])) for sums in self.sums[:ways])

    def nested(self) -> frozenset[int]:
        return frozenset(f for f, row in enumerate(self.owners) if any(o is not None for o in row))

    def meats(self, ways: int, absorbed: bool, threads: int) -> list[Floats]:
        """By inclusion and exclusion, which can leave a matrix that is no covariance."""
        signs = [(-1) ** (len(crossing) + 1) for crossing in _crossings(ways)]
        meats = []
        for sums in zip(*self.sums, strict=True):
            parts = (core.outer_sum(each[:-1], threads) for each in sums)
            meat: Any = sum(map(np.multiply, signs, parts))
            if absorbed:  # the first coordinate is the constant's, which is no parameter
                meat[0] = meat[:, 0] = 0
            meats.append(meat if ways == 1 else _semidefinite(meat))
        return meats


def _semidefinite(meat: Floats) -> Floats:
    values, vectors = np.linalg.eigh(meat)
    if values[0] >= -_INDEFINITE * np.abs(values).max():
        return meat
    warn(
        "clustering in several ways gave a negative variance in some direction, as it can with few "
        "clusters; that variance was raised to 0",
        UserWarning,
    )
    return np.asarray((vectors * np.maximum(values, 0)) @ vectors.T)


def _agreed(a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None or ((a != b) & (a >= 0) & (b >= 0)).any():
        return None
    return np.asarray(np.maximum(a, b))


def _owners(factor: Coded, clustering: Coded, live: Any) -> Array | None:
    codes, clusters = factor[0][live], clustering[0][live]
    owners = np.full(factor[1], -1, np.int32)
    for rows in (slice(4096), slice(None)):  # the first few mostly show that it is not nested
        owners[codes[rows]] = clusters[rows]
        if not np.array_equal(owners[codes[rows]], clusters[rows]):
            return None
    return owners


class _Scorer(Portable):
    def __init__(self, estimate: Estimate) -> None:
        super().__init__(estimate)
        self.classical = Inference(estimate).classical

    def by_row(self, leverage_power: int, lags: int, data: Data) -> list[_Meat]:
        solution, model = self.estimate[:2]
        threads = model.threads(data.rows)
        return [
            _Meat(*core.row_meat(solution, self.classical, data, k, leverage_power, lags, threads))
            for k in range(model.schema.n_targets)
        ]

    def by_cluster(self, keys: list[Array], data: Data) -> _ClusterScores:
        solution, model = self.estimate[:2]
        labels = data.factors.clusters.values() if data.factors else ()
        ways = [coded(located(*pair), len(pair[1])) for pair in zip(labels, keys, strict=True)]
        crossed = [cells([ways[w] for w in c]) for c in _crossings(len(ways))[len(ways) :]]
        clusterings = ways + [codes for codes, _ in crossed]
        ends = list(accumulate(count for _, count in clusterings))[:-1]
        threads = model.threads(data.rows)
        by_target = (
            core.cluster_scores(solution, self.classical, data, k, clusterings, threads)
            for k in range(model.schema.n_targets)
        )
        sums = zip(*(np.split(each, ends, axis=1) for each in by_target), strict=True)
        live = slice(None) if not data.within or (mask := data.live()) is None else mask
        factors = data.within.factors if data.within else ()
        return _ClusterScores(
            [[] for _ in ways] + [joint for _, joint in crossed],
            list(map(list, sums)),
            [[_owners(factor, way, live) for way in ways] for factor in factors],
        )
