// What every solver returns.
#pragma once

#include <memory>

#include "gramfit/solve/coordinates.h"

namespace gramfit {

inline constexpr double kPromisedDigits = 11;

/// Beyond this ratio of the parts to the whole, float64 would lose digits that were promised.
inline constexpr double kMostCancellation = 1e3;

struct Solution {
  /// Predictions are made in the basis: raw coefficients, however exact, can cancel to nothing.
  Basis basis;
  Matrix<Dd> fits;       ///< columns × targets, as described at Basis
  bool cancels = false;  ///< whether even these need double-double

  MatrixXd params;          ///< terms × targets, for the raw terms; row 0 is the intercept
  Index rows = 0;           ///< those with weight
  VectorXd residual_norms;  ///< √Σw·r² per target; empty if unknown
  VectorXd total_norms;     ///< Gram::target_norms() for R², where there is no Gram

  Index rank = -1;                  ///< not counting the intercept; −1 if the solver does not know
  std::vector<Index> undetermined;  ///< terms that take part in a dependence
  double digits = kNaN;

  /// Per target, from the active-set method alone: its steps, and a bound on how far the objective
  /// is above its least value.
  std::vector<Index> steps;
  std::vector<double> duality_gaps;

  std::shared_ptr<const Gram> gram;  ///< if the solver had one
  MatrixXd feature_root;  ///< for a wide problem, a matrix with the features' singular values

  [[nodiscard]] VectorXd totals(bool centred) const {
    return gram ? gram->target_norms(centred) : total_norms;
  }
};

/// A solution from coefficients in working coordinates and the same unshifted.
Solution make_solution(const std::shared_ptr<const Gram>& gram, const Coordinates& coordinates,
                       const Matrix<Dd>& fits, const Matrix<Dd>& raw);

/// Per target, √Σw·r² of a solution on the rows of a Gram, which may have another basis.
VectorXd residual_norms(const Solution& solution, Gram gram);

/// Gives a solution that was found in another basis its Gram and its residuals.
void attach(Solution& solution, const std::shared_ptr<const Gram>& gram);

/// Correct digits, 0 to 15, for a relative error.
inline double digits_of(double error) { return error < 1 ? std::min(-std::log10(error), 15.0) : 0; }

/// Whether the terms of any fit, with the given norms, are much larger than its target.
bool cancels(const Matrix<Dd>& fits, const VectorXd& norms);

/// Whether float64 would lose digits of the residuals, as it does when the fit is nearly perfect.
bool residuals_cancel(const Solution& solution);

}  // namespace gramfit
