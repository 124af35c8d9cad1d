// What every solver returns.
#pragma once

#include <memory>

#include "gramfit/solve/coordinates.h"

namespace gramfit {

inline constexpr double kPromisedDigits = 11;

/// Solvers go on until the answer has this many, which leaves room for an estimate to be off.
inline constexpr double kWantedDigits = kPromisedDigits + 0.5;
inline constexpr double kWantedError = 3e-12;

/// Correct digits, 0 to 15, for a relative error.
inline double digits_of(double error) { return error < 1 ? std::min(-std::log10(error), 15.0) : 0; }

/// 1 − rss/total, or NaN if there is nothing to explain.
template <class Real>
inline Real r_squared(Real rss, Real total) {
  return total > 0 ? 1 - rss / total : kNaN - Real{};
}

/// R² as scikit-learn defines it, averaged over the targets.
double mean_score(const VectorXd& residual_norms, const VectorXd& total_norms);

struct Solution {
  /// Predictions are made in the basis: raw coefficients, however exact, can cancel to nothing.
  Basis basis;
  Combination fit;  ///< terms × targets

  MatrixXd params;          ///< terms × targets, for the raw terms; row 0 is the intercept
  Index rows = 0;           ///< those with weight
  VectorXd residual_norms;  ///< √Σw·r² per target; empty if unknown

  Index rank = -1;                  ///< not counting the intercept; −1 if the solver does not know
  std::vector<Index> undetermined;  ///< terms that take part in a dependence
  double digits = kNaN;

  /// Per target, from the active-set method alone: its steps, and a bound on how far the objective
  /// is above its least value.
  std::vector<Index> steps;
  std::vector<double> duality_gaps;

  std::shared_ptr<const Gram> gram;  ///< if the solver had one

  /// What stands in for it otherwise: Gram::target_norms(centred) for R², and for a wide problem a
  /// matrix with the features' singular values.
  VectorXd total_norms;
  bool centred = false;
  MatrixXd feature_root;

  Solution() = default;

  /// From the same fits in two coordinates. `norms` are those of the basis's columns; without them
  /// the fits are taken not to cancel. Throws std::range_error if the parameters overflow.
  template <class Scalar>
  Solution(const Basis& basis, Shifted<Scalar> shifted, const Raw<Scalar>& raw,
           const VectorXd& norms);

  /// Gives a solution that was found without it a Gram, which may have another basis, and the
  /// residuals on that.
  void attach(const std::shared_ptr<const Gram>& sums);

  /// Whether it has the digits wanted, or all that the errors which its Gram inherited leave.
  [[nodiscard]] bool settled() const {
    return digits >= kWantedDigits || (gram && digits > digits_of(2 * gram->inherited_error));
  }

  [[nodiscard]] VectorXd totals(bool about_mean) const {
    return gram ? gram->target_norms(about_mean) : total_norms;
  }

  [[nodiscard]] VectorXd r2(bool about_mean) const;

  /// The fit, in the digits that its residuals need: more, if it is nearly perfect.
  [[nodiscard]] Combination fit_for_residuals() const;
};

/// The largest ratio of a fit's terms to its target, given the norms of the basis's columns.
template <class Scalar>
double cancellation(const Shifted<Scalar>& fits, const VectorXd& norms) {
  double worst = 0;
  for (Index k = 0; k < fits.cols() && norms.size() > 0; ++k) {
    const double parts = std::sqrt(combined_square(fits.col(k), norms));
    const double whole = norms[fits.rows() + k];
    if (parts > worst * whole) worst = parts / whole;
  }
  return worst;
}

}  // namespace gramfit
