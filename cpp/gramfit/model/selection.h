// Held-out errors along paths of penalties.
#pragma once

#include <span>

#include "gramfit/model/covariance.h"

namespace gramfit {

/// Fits `train` at each pair of penalties, and measures √Σw·r² on `test`. The result has a row for
/// each target, and a column for each pair, with l1 running fastest. Both Grams are faithful.
MatrixXd held_out_norms(const std::shared_ptr<const Gram>& train, const Gram& test,
                        const Objective& objective, std::span<const double> l2s,
                        std::span<const double> l1s, const Workers& workers);

/// Ridge fits near a reference one, in whitened coordinates q turned so that the penalty is
/// diagonal. There fit l has leverages Σ_j q_j²·shrinkage(j, l), and its fitted values differ by
/// q·moves.
struct RidgePath {
  MatrixXd rotation;
  MatrixXd shrinkage;
  std::vector<MatrixXd> moves;  ///< per target, in the user's units
};

/// out(i, l) = w·(r/(1 − h))², averaged over the targets: the error on row i of the fit without it.
void leave_one_out(const Solution& reference, const Spread& spread, const RidgePath& path,
                   const Table& table, Eigen::Ref<MatrixXd> out, const Workers& workers);

}  // namespace gramfit
