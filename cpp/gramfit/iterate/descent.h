// Full-batch gradient descent on the Gram: no step touches a row, and nothing is factored.
#pragma once

#include "gramfit/iterate/run.h"

namespace gramfit {

/// With a learning rate, w ← w − rate·g. Without, Nesterov's steps with restarts, on the centred
/// Gram scaled to unit diagonal. It stops once the gradient, in units of each column's norm, has
/// fallen to `tol` times the target's norm. Throws Divergence.
Run gradient_descent(const std::shared_ptr<const Gram>& gram, const Objective& objective,
                     const Schedule& schedule, const Workers& workers);

}  // namespace gramfit
