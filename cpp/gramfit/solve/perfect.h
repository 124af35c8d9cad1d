// Fits that leave no residual at all.
//
// Their standard errors are 0, so no rounded sums can settle a coefficient of 0. Exact sums of all
// the terms can, at a cost that grows with the square of the degree. But where few terms take part,
// the answer can be guessed, and proven by exact sums of those alone.
#pragma once

#include "gramfit/gram/passes.h"
#include "gramfit/solve/error.h"

namespace gramfit {

/// Makes exact each target's answer that it can prove, and marks it as such. The system must be of
/// full rank, and without a penalty.
void prove_perfect_fits(const Passes& passes, const System<Dd>& system, Answer<Dd>& answer,
                        const Workers& workers);

}  // namespace gramfit
