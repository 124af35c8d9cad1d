// The exact solver: the normal equations by Cholesky, with an estimate of its own error.
#pragma once

#include "gramfit/solve/solution.h"
#include "gramfit/table/table.h"

namespace gramfit {

/// Passes over the rows until the answer has this many digits, half a digit more than is promised.
inline constexpr double kWantedDigits = kPromisedDigits + 0.5;

/// Solves for any objective. The Gram must be precise and have rows.
Solution solve(const std::shared_ptr<const Gram>& gram, const Objective& objective,
               const Workers& workers);

/// Makes only the passes that the answer needs. Throws BadValue, and std::domain_error if no row
/// has weight.
Solution least_squares(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                       const Objective& objective, const Workers& workers);

}  // namespace gramfit
