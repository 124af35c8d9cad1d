"""What is asked of two-stage least squares: its first stages, and Sargan's test."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gramfit._errors import UnavailableError
from gramfit._input.data import Data
from gramfit._input.design import ENDOGENOUS, FITTED, INSTRUMENT, OMITTED
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._results.estimate import Covariance, Estimate
from gramfit._results.hypotheses import HypothesisTest, chi_squared_test, restrictions_test
from gramfit._results.inference import Inference
from gramfit._results.parameter import Parameter, student_columns

_FIRST_ROLES = {FITTED: FITTED, ENDOGENOUS: OMITTED, INSTRUMENT: FITTED}


class FirstStage(NamedTuple):
    """The fit of one endogenous column on the exogenous terms and the instruments.

    The test and the standard errors rest on the same kind of covariance as the fit's own.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 6, 5], "x": [1, 2, 2, 5, 4], "z": [0, 1, 2, 3, 4]}
    >>> gf.least_squares("y ~ [x ~ z]", data).first_stage["x"]
    FirstStage(F(1, 3)=9, pvalue=0.0577, partial_r2=0.75)
    """

    statistic: float  #: F, of the test that the instruments' coefficients are all 0
    pvalue: float
    df: int
    df_resid: float
    partial_r2: float  #: the share that the instruments explain of what the other terms leave
    params: dict[str, Parameter]

    def __repr__(self) -> str:
        return (
            f"FirstStage(F({self.df}, {self.df_resid})={self.statistic:.6g}, "
            f"pvalue={self.pvalue:.3g}, partial_r2={self.partial_r2:.6g})"
        )


def first_stages(
    estimate: Estimate, sandwich: Callable[[Estimate], Covariance] | None = None
) -> dict[str, FirstStage]:
    """A robust fit makes them at once, with a `sandwich` on its rows `with_zero_target`."""
    if estimate.first_stages is not None:
        return {
            name: FirstStage._make((*test, {n: Parameter(*row) for n, row in params.items()}))
            for name, (*test, params) in estimate.first_stages.items()
        }
    model, found = estimate.model, {}
    for name, term, stage in _stages(estimate):
        instruments = model.places[[each.role == INSTRUMENT for each in model.monomials]]
        robust = sandwich(stage) if sandwich else None
        found[name] = _report(stage._replace(robust=robust), term, instruments, estimate)
    return found


def as_plain(stages: dict[str, FirstStage]) -> dict[str, Any]:
    """As an `Estimate` holds them."""
    return {
        name: (*stage[:-1], {n: tuple(row) for n, row in stage.params.items()})
        for name, stage in stages.items()
    }


def with_zero_target(terms: int, data: Data) -> Data:
    """The core holds a first stage as the fit of its residual to a column of zeros."""
    data = data._replace(targets=(np.broadcast_to(0.0, data.rows),))
    if not (within := data.within):
        return data

    def without_targets(effects: Any) -> Any:
        if effects is None:
            return None
        kept = np.zeros((core.level_stride(terms + 1), effects.shape[1]), order="F")
        kept[:terms] = effects[:terms]
        return kept

    high, low = map(without_targets, (within.high, within.low))
    explained = tuple(j for j in within.explained if j < terms)
    return data._replace(within=within._replace(high=high, low=low, explained=explained))


def sargan(estimate: Estimate) -> HypothesisTest:
    """n·R² of the residuals on all of the instruments."""
    solution, model = estimate.solution, _two_stage_model(estimate)
    auxiliary = core.residuals_on_instruments(solution, model.intercept, estimate.threads)
    with np.errstate(divide="ignore", invalid="ignore"):
        explained = np.maximum(1 - (auxiliary.residual_norms / solution.residual_norms) ** 2, 0)
    return chi_squared_test(estimate, solution.rows * explained, auxiliary.rank - solution.rank)


def _two_stage_model(estimate: Estimate) -> Model:
    if not estimate.model.instrumented:
        raise UnavailableError('the fit has no instruments, as "y ~ x + [d ~ z]" would')
    if not estimate.solution.has_gram:
        raise UnavailableError("a compact fit has no first stage, and no test of its instruments")
    return estimate.model


def _stages(estimate: Estimate) -> list[tuple[str, int, Estimate]]:
    """For each endogenous column: its name, its term, and its fit on all of the instruments."""
    model = _two_stage_model(estimate)
    design = model.schema.design
    assert design is not None
    blocks = tuple((term, _FIRST_ROLES[role], parts) for term, role, parts in design.blocks)
    target: dict[str, Any] = {"y_shape": (), "y_names": None, "y_kinds": ("number",)}
    schema = model.schema._replace(design=design._replace(blocks=blocks), **target)
    first = Estimate(
        estimate.solution, make_model(schema, model.options), absorbed=estimate.absorbed
    )
    return [
        (each.name, term, first._replace(solution=_fit_of(estimate, term, instruments=True)))
        for each, term in zip(model.monomials, model.places.tolist(), strict=True)
        if each.role == ENDOGENOUS
    ]


def _fit_of(estimate: Estimate, term: int, instruments: bool) -> core.Solution:
    intercept = estimate.model.intercept
    return core.first_stage(estimate.solution, term, instruments, intercept, estimate.threads)


def _report(stage: Estimate, term: int, instruments: Any, whole: Estimate) -> FirstStage:
    inference, model, solution = Inference(stage), stage.model, stage.solution
    without = _fit_of(whole, term, instruments=False)
    df = solution.rank - without.rank
    with np.errstate(divide="ignore", invalid="ignore"):
        left = np.minimum((solution.residual_norms / without.residual_norms) ** 2, 1)
        statistic = (1 - left) / left * inference.df_resid / (df or np.nan)
        coef, errors = solution.params[model.picks, 0], inference.standard_errors()[:, 0]
    if stage.robust:
        restrictions = np.equal.outer(instruments, np.arange(model.size)).astype(float)
        test = restrictions_test(stage, inference, restrictions, np.zeros(len(instruments)), 0.95)
        statistic = np.array([test.statistic])
    table = student_columns(coef, errors, inference.freedom)
    params = dict(
        zip(model.param_names(), map(Parameter._make, np.transpose(table).tolist()), strict=True)
    )
    pvalue = inference.f_tail(df, statistic)
    return FirstStage(
        statistic.item(), pvalue.item(), df, inference.freedom, 1 - left.item(), params
    )
