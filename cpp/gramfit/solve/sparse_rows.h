// Least squares and ridge on the rows of a sparse design, where a dense factor would cost more or
// not fit at all.
//
// Conjugate gradients in float64 is the cheap solver. Its answer is refined against gradients that
// are summed over the rows in double-double, and the last correction measures the error.
#pragma once

#include "gramfit/solve/solution.h"

namespace gramfit {

/// Nothing, if the problem is not of that kind, or if a Gram or the wide solver would be quicker.
/// The solution has no Gram. Throws BadValue.
std::optional<Solution> solve_sparse_rows(const Table& table, Rows rows,
                                          const std::shared_ptr<const Terms>& terms,
                                          const Objective& objective, const Workers& workers);

}  // namespace gramfit
