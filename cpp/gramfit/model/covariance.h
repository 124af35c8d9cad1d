// The uncertainty of a fit, held as a square root in the shifted basis, where offsets cannot hurt
// it.
#pragma once

#include <span>

#include "gramfit/solve/solution.h"
#include "gramfit/table/table.h"

namespace gramfit {

/// The coefficients of the basis's terms have covariance σ²·root·rootᵀ, up to powers of two.
struct Spread {
  Basis basis;
  Matrix<Dd> root;
  bool cancels = false;

  /// R such that the user's parameters have covariance σ²·R·Rᵀ.
  [[nodiscard]] MatrixXd params_root() const;

  /// The standard error of each row's fitted value, at σ = 1.
  void prediction_errors(const Table& table, Eigen::Ref<VectorXd> out,
                         const Workers& workers) const;
};

/// The classical spread, whose root whitens the design. With a penalty it whitens the normal
/// matrix.
Spread classical_spread(const Gram& gram, const Objective& objective, const Workers& workers);

/// How scores e·z are combined into the middle of the sandwich.
struct Sandwich {
  int leverage_power = 0;           ///< e² is divided by (1 − h) to this power
  std::span<const Index> clusters;  ///< if not empty, each row's cluster, from 0 up
  Index lags = 0;                   ///< of Bartlett's window
};

/// One target's robust spread, with no small-sample factor. Its σ is 2^−(the target's exponent +
/// the weights').
Spread robust_spread(const Solution& solution, const Spread& classical, const Table& table,
                     Index target, const Sandwich& sandwich, const Workers& workers);

/// One target's fit and its robust root, both in the coordinates that the classical root whitens.
/// With an intercept, that is the first of them.
std::pair<VectorXd, MatrixXd> whitened(const Solution& solution, Index target, bool intercept,
                                       const Spread& classical, const Spread& robust);

/// A matrix with the singular values of the features, centred if there is an intercept.
MatrixXd feature_root(const Gram& gram, bool intercept, const Workers& workers);

}  // namespace gramfit
