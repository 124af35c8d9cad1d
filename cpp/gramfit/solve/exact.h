// The exact solver: the way in to the normal equations, the active-set method and the wide solver.
#pragma once

#include "gramfit/gram/certified.h"
#include "gramfit/solve/solution.h"

namespace gramfit {

/// Solves for any objective. Throws std::domain_error if no row has weight.
Solution solve(const CertifiedGram& gram, const Objective& objective, const Workers& workers);

/// Makes only the passes that the answer needs; if `mergeable`, also those that let its Gram be
/// added to. Throws BadValue too.
Solution least_squares(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                       const Objective& objective, bool mergeable, const Workers& workers);

}  // namespace gramfit
