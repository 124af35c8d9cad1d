// Classical and robust covariances, and what follows from them.
#pragma once

#include <span>

#include "gramfit/solve/normal_equations.h"

namespace gramfit {

Covariance classical_covariance(const std::shared_ptr<const Gram>& gram, const Objective& objective,
                                const Workers& workers);

/// R such that the user's parameters have covariance σ²·R·Rᵀ. It is NaN where they are
/// undetermined.
MatrixXd params_root(const Covariance& covariance);

/// The standard error of each row's fitted value, at σ = 1; NaN where the data say nothing of it.
void prediction_errors(const Covariance& covariance, const Table& table, Eigen::Ref<VectorXd> out,
                       const Workers& workers);

/// How scores e·z are combined into the middle of the sandwich.
struct Sandwich {
  int leverage_power = 0;           ///< e² is divided by (1 − h) to this power
  std::span<const Index> clusters;  ///< if not empty, each row's cluster, from 0 up
  Index lags = 0;                   ///< of Bartlett's window
};

/// One target's robust covariance, with no small-sample factor. Its σ is
/// 2^−basis.target_exponent(target).
Covariance robust_covariance(const Solution& solution, const Covariance& classical,
                             const Table& table, Index target, const Sandwich& sandwich,
                             const Workers& workers);

/// One target's fit and its robust root, both in the coordinates that the classical root whitens.
/// If `centred`, their parts along the constant are taken out.
std::pair<VectorXd, MatrixXd> whitened(const Solution& solution, Index target, bool centred,
                                       const Covariance& classical, const Covariance& robust);

/// A matrix with the singular values of the features, centred if there is an intercept.
MatrixXd feature_root(const Gram& gram, bool intercept, const Workers& workers);

}  // namespace gramfit
