// Exact leave-one-out errors of ridge fits: the residual r of a row with leverage h becomes r/(1 −
// h).
#pragma once

#include "gramfit/model/folds.h"

namespace gramfit {

/// Where the results go, with a row for each of the table's.
struct LeftOut {
  /// w·(r/(1 − h))², averaged over the targets, in a column for each fit. It is infinite for a row
  /// that alone determines its own fit.
  Eigen::Ref<MatrixXd> errors;

  /// √w·r/(1 − h), in a column for each target of each fit; or no columns, if it is not wanted.
  Eigen::Ref<MatrixXd> residuals;

  [[nodiscard]] Index targets() const { return residuals.cols() / errors.cols(); }

  LeftOut fits(Index first, Index count) {
    return {errors.middleCols(first, count),
            residuals.middleCols(first * targets(), count * targets())};
  }
};

/// For each model and l2 of the grid. The penalties must rise. Returns the Gram of all rows, if
/// that was summed. Throws BadValue.
std::optional<CertifiedGram> leave_one_out(const Table& table, const Grid& grid, LeftOut out,
                                           const Workers& workers);

}  // namespace gramfit
