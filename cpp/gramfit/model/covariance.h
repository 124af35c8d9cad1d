// Classical and robust covariances, and what follows from them.
#pragma once

#include "gramfit/solve/normal_equations.h"
#include "gramfit/tiles/projection.h"

namespace gramfit {

Covariance classical_covariance(const std::shared_ptr<const Gram>& gram, const Objective& objective,
                                const Workers& workers);

/// R such that the user's parameters have covariance σ²·R·Rᵀ. It is NaN where they are
/// undetermined.
MatrixXd params_root(const Covariance& covariance);

/// The standard error of each row's fitted value, at σ = 1; NaN where the data say nothing of it.
void prediction_errors(const Covariance& covariance, const Table& table, Eigen::Ref<VectorXd> out,
                       const Workers& workers);

/// The middle of a sandwich, or some rows' share of it, in the coordinates that the classical root
/// whitens. A row's score is its residual times its terms.
struct Meat {
  MatrixXd products;
  VectorXd lone;  ///< if not empty, a generic combination of the rows that have leverage 1
  MatrixXd head;  ///< with lags, that many scores at the start, as columns
  MatrixXd tail;  ///< and at the end
};

/// One target's scores on the rows of a table. Borrows all that it is given.
class Scores {
 public:
  Scores(const Solution& solution, const Covariance& classical, const Table& table, Index target);

  /// Of independent rows, whose e² is divided by (1 − h) to this power.
  [[nodiscard]] Meat independent(int leverage_power, const Workers& workers) const;

  /// Of rows in their order, under Bartlett's window.
  [[nodiscard]] Meat lagged(Index lags, const Workers& workers) const;

  /// For each level of each clustering, the sum of its scores and then the number of its rows.
  [[nodiscard]] MatrixXd by_cluster(const FactorCodes& clusters, const Workers& workers) const;

 private:
  [[nodiscard]] Meat in_blocks(const MatrixXd& whitener, int leverage_power,
                               const Workers& workers) const;

  const Solution& solution_;
  const Combination& whitener_;
  const Table& table_;
  Index target_;
  Index rows_;
  Index rank_;
  Projection projection_;  // to whitened rows q, then the residual and the root weight
};

/// Σ s·sᵀ over the columns s of a matrix.
MatrixXd outer_sum(const Eigen::Ref<const MatrixXd>& scores, const Workers& workers);

/// One target's robust covariance, with no small-sample factor. Its σ is
/// 2^−basis.target_exponent(target).
Covariance robust_covariance(const Solution& solution, const Covariance& classical, Index target,
                             const Meat& meat, const Workers& workers);

/// One target's fit and its robust root, both in the coordinates that the classical root whitens.
/// If `centred`, their parts along the constant are taken out.
std::pair<VectorXd, MatrixXd> whitened(const Solution& solution, Index target, bool centred,
                                       const Covariance& classical, const Covariance& robust);

/// A matrix with the singular values of the features, centred if there is an intercept.
MatrixXd feature_root(const Gram& gram, bool intercept, const Workers& workers);

}  // namespace gramfit
