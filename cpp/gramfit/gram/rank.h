// The rank rule, for every kind of system.
//
// Columns are taken in order. One is dependent if what the earlier ones leave of it is no more than
// the noise of the sums, or than the rounding of the stored values, could have made of nothing.
#pragma once

#include "gramfit/gram/cholesky.h"
#include "gramfit/gram/gram.h"

namespace gramfit {

/// A pivot that is this many times its estimated noise is more than noise.
inline constexpr double kSignificance = 16;

/// The squared rounding error of a term, from that of its parent and that of its feature. `square`
/// is the parent's sum of squares, and `spread` the feature's mean square. The factor allows for
/// rows in which both are large.
template <class Real>
inline Real term_rounding(Real parent_rounding, Real square, Real feature_rounding, Real spread) {
  return 4 * (parent_rounding * spread + square * feature_rounding);
}

/// How much of each column may be rounding in the stored values.
struct Tolerance {
  /// The norm of each column's rounding errors.
  VectorXd errors;

  /// A higher term can also be small beside its errors because a few rows dwarf the rest, or
  /// because its degree is high. Its pivot then falls gradually, while a dependence is abrupt: the
  /// pivot's root is at most `drops` times its parent's. Empty for a linear model; −1 for no
  /// parent.
  std::vector<Index> parents;
  VectorXd drops;

  /// For the terms of a Gram's basis.
  static Tolerance of(const Gram& gram);

  /// Whether no column can be within it, judged by the diagonal of (AᵀA)⁻¹ alone.
  [[nodiscard]] bool clears(const VectorXd& variances) const {
    return variances.dot(errors.head(variances.size()).cwiseAbs2()) < 1;
  }
};

/// A rank-revealing inverse factor.
template <class Scalar>
struct Factor {
  Matrix<Scalar> w;     ///< columns × rank, with Wᵀ·AᵀA·W = I
  Matrix<Scalar> null;  ///< for each dependent column, the combination that is left of it

  /// For each of those, the squared norm: as computed, as noise, and as the tolerance allows.
  VectorXd pivots;
  VectorXd noise;
  VectorXd allowed;

  [[nodiscard]] VectorXd variances() const {
    VectorXd sums = VectorXd::Zero(w.rows());
    for (Index c = 0; c < w.cols(); ++c) sums += w.col(c).template cast<double>().cwiseAbs2();
    return sums;
  }
};

template <class Scalar>
Factor<Scalar> rank_factor(const Sums<Scalar>& sums, const Tolerance& tolerance,
                           const Workers& workers);

/// R with RᵀR = AᵀA, and a row for each pivot that is more than noise.
template <class Scalar>
Matrix<Scalar> cholesky_root(const Sums<Scalar>& sums, const Workers& workers);

}  // namespace gramfit
