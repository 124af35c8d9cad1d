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

/// Values that were all divided by one rounded number, as proportions are, share an error of this
/// many times their own.
inline constexpr double kSharedRounding = 2;

/// The squared rounding error of a term, from that of its parent and that of its feature. `square`
/// is the parent's sum of squares, and `spread` the feature's mean square. The factor allows for
/// rows in which both are large.
template <class Real>
inline Real term_rounding(Real parent_rounding, Real square, Real feature_rounding, Real spread) {
  return 4 * (parent_rounding * spread + square * feature_rounding);
}

/// What is known of the columns before the one that is being judged.
struct Earlier {
  const VectorXd& pivots;                 ///< 0 for the dependent ones
  std::function<double(Index)> variance;  ///< 1 / what all the others leave of an independent one
};

/// How much of each column may be rounding in the stored values.
struct Tolerance {
  /// A generous bound on the norm of each column's rounding errors.
  VectorXd errors;

  /// If set, a second opinion on what is left of a column that is within those: a squared bound,
  /// given the combination and the column.
  template <class Scalar>
  using Sharper = std::function<double(const Matrix<Scalar>&, Index, const Earlier&)>;

  /// For the terms of a Gram's basis.
  static Tolerance of(const Gram& gram);

  /// Whether no column can be within it, judged by the diagonal of (AᵀA)⁻¹ alone.
  [[nodiscard]] bool clears(const VectorXd& variances, double margin = 1) const {
    return variances.dot(errors.head(variances.size()).cwiseAbs2()) * square(margin) < 1;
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

  std::vector<Index> dependent;
  VectorXd column_pivots;  ///< for all columns, and 0 for those

  [[nodiscard]] VectorXd variances() const {
    VectorXd sums = VectorXd::Zero(w.rows());
    for (Index c = 0; c < w.cols(); ++c) sums += w.col(c).template cast<double>().cwiseAbs2();
    return sums;
  }
};

template <class Scalar>
Factor<Scalar> rank_factor(const Sums<Scalar>& sums, const Tolerance& tolerance,
                           const Workers& workers, const Tolerance::Sharper<Scalar>& sharper = {});

/// R with RᵀR = AᵀA, and a row for each pivot that is more than noise.
template <class Scalar>
Matrix<Scalar> cholesky_root(const Sums<Scalar>& sums, const Workers& workers);

}  // namespace gramfit
