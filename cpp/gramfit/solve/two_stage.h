// Two-stage least squares, from the one Gram of the terms and the instruments.
//
// With W the inverse factor of the instruments Z, the rows B = Wᵀ·Zᵀ·[A y] have the same products
// as the projections of [A y] on Z. The second stage is the usual solve, on the sums BᵀB.
#pragma once

#include "gramfit/solve/normal_equations.h"

namespace gramfit {

/// As solve_normal_equations(), for instrumented terms and no penalty. The residuals are those of
/// the terms themselves, not of their projections.
std::optional<Solution> solve_two_stage(const std::shared_ptr<const Gram>& gram,
                                        const Objective& objective, bool more_passes,
                                        Covariance* covariance, const Workers& workers);

/// The fit of one raw term on the exogenous ones, with or without the instruments. No table has
/// that term as its target, so `fit` is held less the term: it has the same residuals on zeros.
Solution first_stage(const Solution& solution, Index term, bool instruments, bool intercept,
                     const Workers& workers);

/// The fit of a solution's residuals on the exogenous terms and the instruments.
Solution residuals_on_instruments(const Solution& solution, bool intercept, const Workers& workers);

}  // namespace gramfit
