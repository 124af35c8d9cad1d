// Cholesky's factorisation, kept as the inverse factor W: the columns of Z·W are orthonormal, and
// (ZᵀZ)⁻¹ = W·Wᵀ. Solutions, standard errors, leverages and error estimates all come from W.
#pragma once

#include <functional>
#include <optional>

#include "gramfit/base/parallel.h"
#include "gramfit/gram/sums.h"

namespace gramfit {

/// Applies pivots first..end − 1 to column k of a column-major square: the step of eliminate(), for
/// numbers or for vectors of them. reciprocals[j] is 1/pivot, or 0 to leave column j out.
template <class Scalar>
inline void apply_pivots(Scalar* matrix, Index size, Index k, Index first, Index end,
                         const Scalar* reciprocals) {
  Scalar* column = matrix + k * size;
  for (Index j = first; j < end; ++j) {
    const Scalar* pivot = matrix + j * size;
    const Scalar factor = -(pivot[k] * reciprocals[j]);
    column[j] = factor;
    if constexpr (sizeof(rounded(factor)) == sizeof(double)) {
      if (is_zero(factor)) continue;
    }
    add_multiple(column, factor, pivot, j);
    add_multiple(column + k, factor, pivot + k, size - k);
  }
}

/// Gram and Schmidt's process, carried out on the sums of products: LDLᵀ with L⁻¹ formed on the
/// way.
///
/// Afterwards column j holds, above the diagonal, the combination v_j of earlier columns that it
/// sheds (with v_j[j] = 1 understood); on it, the squared norm of what is left; and below it, L·D.
/// A column is subtracted from later ones only if usable(j) accepts it once it is final.
template <class Scalar>
void eliminate(Matrix<Scalar>& sums, const std::function<bool(Index)>& usable,
               const Workers& workers);

/// Replaces a symmetric matrix, given by its lower triangle, by its W. Returns false if the
/// factorisation breaks down.
bool invert_cholesky(MatrixXd& a, const Workers& workers);

/// A factor in float64, with what tells how far to trust it.
struct Float64Factor {
  MatrixXd w;
  VectorXd variances;  ///< the diagonal of (AᵀA)⁻¹
  double inflation;    ///< the largest variance inflation factor. W errs by u times this.
};

/// Nothing, if the factorisation breaks down. A column of zeros gets a column of zeros in W if
/// `skip_zeros`, and else is a breakdown.
template <class Scalar>
std::optional<Float64Factor> float64_factor(const Sums<Scalar>& sums, bool skip_zeros,
                                            const Workers& workers);

/// x ← x − W·Wᵀ·gradient. Returns by how much that lowers each target's sum of squares.
template <class Scalar, class Factor>
VectorXd newton_step(const Matrix<Factor>& w, const Matrix<Scalar>& gradient, Matrix<Scalar>& x) {
  constexpr Index kLeastForProduct = 4;  // columns that repay setting up a matrix product
  Matrix<Factor> step = gradient.template cast<Factor>();
  const auto gains = [&] { return step.template cast<double>().colwise().squaredNorm(); };
  if constexpr (std::is_same_v<Factor, double>) {
    if (x.cols() >= kLeastForProduct) {
      step = w.transpose() * step;
      x -= (w * step).eval().template cast<Scalar>();
      return gains();
    }
  }
  step = inner(w, step);
  x -= times(w, step).template cast<Scalar>();
  return gains();
}

/// Solves the normal equations by iterative refinement. Each step gains the digits of W.
template <class Scalar, class Factor>
Matrix<Scalar> refined_solution(const Sums<Scalar>& sums, const Matrix<Factor>& w, int steps) {
  Matrix<Scalar> x = Matrix<Scalar>::Zero(sums.terms(), sums.targets());
  for (int step = 0; step < steps; ++step) newton_step(w, sums.gradient(x), x);
  return x;
}

/// For each target, the solution and its residual sum of squares.
struct Minimum {
  Matrix<Dd> x;
  Vector<Dd> squares;
  VectorXd unsettled;  ///< about the error of `squares`
};

/// The same refinement, which ends early once the sums of squares are known to within a relative
/// `tolerance`. They come from the last gradient, and so take no product of their own.
Minimum refined_minimum(const Sums<Dd>& sums, const Float64Factor& factor, int most_steps,
                        double tolerance);

}  // namespace gramfit
