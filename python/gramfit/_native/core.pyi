from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Data: TypeAlias = tuple[Any, ...]  # as `gramfit._input.data.Data` lays it out
_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.intp]
_Report: TypeAlias = Callable[[int], object]

# The solution, whether it converged, the steps, and the history's params, ‖g‖² and score.
Run: TypeAlias = tuple[Solution, bool, int, tuple[_Floats, _Floats, _Floats]]

class Terms:
    def __init__(self, categories: Sequence[int], degree: int, interactions: bool, /) -> None: ...
    def __len__(self) -> int: ...
    def factors(self) -> list[tuple[int, int]]: ...

class Objective:
    def __init__(
        self,
        intercept: bool,
        l2: float = ...,
        l1: float = ...,
        positive: bool = ...,
        penalize_intercept: bool = ...,
    ) -> None: ...

class Gram:
    rows: int
    def total_weight(self) -> float: ...
    def target_norms(self) -> _Floats: ...
    def plus(self, data: Data, threads: int, /) -> Gram: ...
    def solve(self, objective: Objective, threads: int, /) -> Solution: ...

class Solution:
    params: _Floats
    rows: int
    residual_norms: _Floats
    rank: int
    undetermined: list[int]
    digits: float
    steps: list[int]
    duality_gaps: list[float]
    has_gram: bool
    log_weights: float
    def gram(self, threads: int, /) -> Gram: ...
    def feature_root(self, intercept: bool, threads: int, /) -> _Floats: ...
    def covariance(self, intercept: bool, threads: int, /) -> Covariance: ...
    def spans_constant(self, threads: int, /) -> bool: ...
    def user_params(self, first: int, flat: bool, /) -> _Floats: ...
    def total_norms(self, centred: bool, /) -> _Floats: ...
    def r2(self, centred: bool, /) -> _Floats: ...
    def whitened(
        self, target: int, centred: bool, classical: Covariance, robust: Covariance, /
    ) -> tuple[_Floats, _Floats]: ...
    def predict(self, data: Data, out: _Floats, threads: int, /) -> bool: ...
    def measure(self, data: Data, threads: int, /) -> _Floats: ...

class Covariance:
    rank: int
    def params_root(self) -> _Floats: ...
    def prediction_errors(self, data: Data, out: _Floats, threads: int, /) -> None: ...
    def robust(
        self,
        solution: Solution,
        data: Data,
        target: int,
        leverage_power: int,
        clusters: _Indices | None,
        lags: int,
        threads: int,
        /,
    ) -> tuple[Covariance, float]: ...

class Grid:
    path_l2s: list[float]
    def __init__(
        self,
        models: Sequence[Terms],
        widest: Terms,
        l2s: Sequence[float],
        l1s: Sequence[float],
        objective: Objective,
        /,
    ) -> None: ...

# Mean squared errors and R², each grid × folds; the folds' weights; the Gram of all rows.
HeldOut: TypeAlias = tuple[_Floats, _Floats, _Floats, Gram | None]

class Schedule:
    def __init__(
        self,
        learning_rate: float | None,
        decay: float,
        init: _Floats,
        tol: float,
        gradient_tol: float | None,
        max_steps: int,
        record: int,
        batch_size: int,
        /,
    ) -> None: ...

class Source:
    def __init__(
        self, coef: _Floats, intercept: float, low: _Floats, high: _Floats, noise: float, /
    ) -> None: ...
    def sample(self, rows: int, state: Sequence[int], /) -> _Floats: ...

class StreamedSgd:
    def __init__(self, terms: Terms, objective: Objective, schedule: Schedule, /) -> None: ...
    def step(self, batch: Data, threads: int, /) -> bool: ...
    def finish(self, exhausted: bool, threads: int, /) -> Run: ...

class StepRule:
    def __init__(
        self,
        l2: float,
        l1: float,
        intercept_rate: float,
        power: float,
        delay: float,
        average_from: float,
    ) -> None: ...

class RowDescent:
    def __init__(
        self, rows: int, rule: StepRule, params: _Floats, average: _Floats, step: float, /
    ) -> None: ...
    def params(self) -> _Floats: ...
    def average(self) -> _Floats: ...
    def epoch(
        self, examples: tuple[Any, ...], rate: float, seed: int | None, /
    ) -> tuple[float, float]: ...

def by_target(gram: Gram, /) -> list[Gram]: ...
def solution_of(terms: Terms, params: _Floats, /) -> Solution: ...
def without_sums(solution: Solution, centred: bool, /) -> Solution: ...
def check_values(data: Data, threads: int, /) -> None: ...
def mark_missing(data: Data, keep: NDArray[np.bool_], threads: int, /) -> None: ...
def to_dense(data: Data, /) -> _Floats: ...
def gram(data: Data, terms: Terms, threads: int, /) -> Gram: ...
def targets_gram(data: Data, threads: int, /) -> Gram: ...
def merge(parts: Sequence[Gram], terms: Terms, threads: int, /) -> Gram: ...
def least_squares(
    data: Data, terms: Terms, objective: Objective, mergeable: bool, threads: int, /
) -> tuple[Solution, bool]: ...
def mean_score(residual_norms: _Floats, total_norms: _Floats, /) -> float: ...
def chosen_terms(
    categories: Sequence[int], monomials: Sequence[Sequence[int]], roles: Sequence[int], /
) -> tuple[Terms, _Indices]: ...
def first_stage(
    solution: Solution, term: int, instruments: bool, intercept: bool, threads: int, /
) -> Solution: ...
def residuals_on_instruments(solution: Solution, intercept: bool, threads: int, /) -> Solution: ...
def contrasts(
    solution: Solution, covariance: Covariance, target: int, matrix: _Floats, values: _Floats, /
) -> tuple[_Floats, _Floats]: ...
def influence(
    solution: Solution, classical: Covariance, data: Data, threads: int, /
) -> tuple[_Floats, _Floats, _Floats, _Floats]: ...
def slopes(solution: Solution, feature: int, data: Data, out: _Floats, threads: int, /) -> None: ...
def gradient_descent(
    gram: Gram, objective: Objective, schedule: Schedule, report: _Report, threads: int, /
) -> Run: ...
def sgd(
    rows: Data | Source,
    state: Sequence[int],
    terms: Terms,
    objective: Objective,
    schedule: Schedule,
    report: _Report,
    threads: int,
    /,
) -> Run: ...
def validate_folds(
    data: Data, order: _Indices, bounds: Sequence[int], grid: Grid, threads: int, /
) -> HeldOut: ...
def validate_splits(
    data: Data, splits: Sequence[tuple[_Indices, _Indices]], grid: Grid, threads: int, /
) -> HeldOut: ...
def leave_one_out(
    data: Data, grid: Grid, errors: _Floats, residuals: _Floats, threads: int, /
) -> Gram | None: ...
def fit_ranges(
    data: Data,
    rows: _Indices | None,
    starts: _Indices,
    ends: _Indices,
    slots: _Indices | None,
    min_rows: int,
    terms: Terms,
    objective: Objective,
    predictable: bool,
    threads: int,
    /,
) -> tuple[NDArray[Any], ...]: ...
def predict_ranges(
    data: Data,
    codes: _Indices,
    terms: Terms,
    shifts: _Floats,
    shifted: _Floats,
    unknown: _Floats,
    out: _Floats,
    threads: int,
    /,
) -> None: ...
def sort_by_code(codes: NDArray[np.integer[Any]], count: int, /) -> tuple[_Indices, _Indices]: ...
def narrow_to_span(times: NDArray[Any], span: float, starts: _Indices, /) -> None: ...
def state_of(value: Gram | Solution | Covariance, /) -> dict[str, Any]: ...
def restore_gram(state: dict[str, Any], terms: Terms, /) -> Gram: ...
def restore_solution(state: dict[str, Any], terms: Terms, /) -> Solution: ...
def restore_covariance(state: dict[str, Any], terms: Terms, /) -> Covariance: ...
