// How far an answer may be from the least-squares solution of the stored numbers.
//
// The sums err by E, with entries of about ε_i·ε_j. To first order the solution errs by A⁻¹·E·fit,
// and with s² = Σ(ε_j·fit_j)² and K = max ε_j²·A⁻¹_jj:
//
//     a coefficient errs by s·√K times its standard error at σ = 1, and the fitted values by s·√K;
//     the residual sum errs by s², and the variances, relatively, by K.
//
// A coefficient is judged against the larger of its size and its standard error.
#pragma once

#include "gramfit/solve/solution.h"
#include "gramfit/solve/system.h"

namespace gramfit {

/// In Big, what is this far below the size that the data give it, and within its own error, is 0.
inline constexpr double kNegligible = 1e-45;

/// That model for one target, of one system or of one in each vector lane.
template <class Real>
struct ErrorModel {
  Real distortion;  ///< K
  Real noise;       ///< s²
  Real rss;
  Real total;    ///< the target's sum of squares
  Real freedom;  ///< rows less rank

  /// The error of a coefficient whose standard error at σ = 1 is `unit_error`.
  [[nodiscard]] Real error(Real unit_error) const {
    return square_root(noise) * square_root(distortion) * unit_error;
  }

  /// A fit through every row has no σ. The rounding of y stands in for it.
  [[nodiscard]] Real sigma() const {
    return square_root(freedom > 0 ? rss / freedom : kUnitSquared * total);
  }

  /// The relative error of the fitted values and the variances, of which a digit less is promised.
  [[nodiscard]] Real overall_error() const {
    return larger(total > 0 ? error(1 / square_root(total)) : Real{}, distortion / 10);
  }

  [[nodiscard]] Real rss_error() const { return noise > 0 ? noise / rss / 10 : Real{}; }
};

/// Under a penalty, part of a coefficient's unit error is the prior's, and no excuse. This is a
/// lower bound on the part that the data cause. `held` is l2·unit_error², `all_held` the sum of
/// that over all coefficients, and `norm` at least that of the coefficient's column.
template <class Real>
inline Real data_error(Real unit_error, Real held, Real all_held, Real norm) {
  constexpr double kSure = 1 - 1e-9;  // what rounding leaves of a difference from 1
  const Real together = unit_error * square_root(larger(kSure - all_held, Real{}));
  return larger(norm > 0 ? (kSure - held) / norm : Real{}, together);
}

/// The most that a row which obeys a dependence may give its null vector, which leaves `slack` of
/// the fitted rows. It allows for extrapolation, and a column of zeros allows next to nothing.
template <class Real>
inline Real unknown_scale(Real slack) {
  return 100 * slack + 1e-100;
}

/// A smooth objective's answer, on its way to becoming a Solution.
template <class Scalar>
struct Answer {
  Index rank;
  double distortion;
  VectorXd unit_errors;  ///< of the raw coefficients
  Working<Scalar> x;
  Raw<Scalar> raw;
  Vector<Scalar> rss;
  VectorXd noise;     ///< s² per target
  MatrixXd measured;  ///< errors of `raw` beyond the model's; may be empty
  std::vector<Index> undetermined;
  std::vector<bool> proven;  ///< per target, whether `raw` is known to fit exactly; may be empty
};

/// For each row of map·x, how large it would be if nothing in it cancelled.
template <class Scalar>
VectorXd row_magnitudes(const Sparse<Scalar>& map, const Scalar* x, Index size, Index rows) {
  VectorXd sizes = VectorXd::Zero(rows);
  for (Index j = 0; j < size; ++j) {
    const double factor = std::abs(rounded(x[j]));
    each_entry(map, j,
               [&](Index t, const Scalar& v) { sizes[t] += std::abs(rounded(v)) * factor; });
  }
  return sizes;
}

/// How far each of a target's raw coefficients may be off.
template <class Scalar>
VectorXd coefficient_errors(const System<Scalar>& system, const Answer<Scalar>& answer, Index k);

/// Returns the largest relative error. In Big, first sets to 0 what is negligible.
template <class Scalar>
double settle_errors(const System<Scalar>& system, const VectorXd& norms, Answer<Scalar>& answer);

}  // namespace gramfit
