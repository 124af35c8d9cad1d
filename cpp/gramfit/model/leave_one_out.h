// Exact leave-one-out errors of ridge fits: the residual r of a row with leverage h becomes r/(1 −
// h).
#pragma once

#include "gramfit/model/folds.h"

namespace gramfit {

/// out(i, g) = w·(r/(1 − h))², averaged over the targets, for each model and l2 of the grid. It is
/// infinite for a row that alone determines its own fit. The penalties must rise. Returns the Gram
/// of all rows, if that was summed. Throws BadValue.
std::optional<CertifiedGram> leave_one_out(const Table& table, const Grid& grid,
                                           Eigen::Ref<MatrixXd> out, const Workers& workers);

}  // namespace gramfit
