// Cholesky's factorisation, kept as the inverse factor W: the columns of Z·W are orthonormal, and
// (ZᵀZ)⁻¹ = W·Wᵀ. Solutions, standard errors, leverages and error estimates all come from W.
#pragma once

#include <functional>
#include <optional>

#include "gramfit/base/matrix.h"
#include "gramfit/base/parallel.h"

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
      if (rounded(factor) == 0) continue;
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
/// Only the first `pivots` columns are subtracted from others, and of those only the ones that
/// usable(j) accepts once column j is final.
void eliminate(Matrix<Dd>& sums, Index pivots, const std::function<bool(Index)>& usable,
               const Workers& workers);

/// Σ (v_j[k]·sizes[k])², for column j of an eliminated matrix.
double combined_size(const Matrix<Dd>& eliminated, Index j, const VectorXd& sizes);

/// W for the leading `size` columns in float64, or nothing if the factorisation breaks down.
std::optional<MatrixXd> inverse_factor(const Matrix<Dd>& sums, Index size, const Workers& workers);

/// If some columns nearly cancel against earlier ones, a unit triangular map that replaces them by
/// what is left. Summing the mapped columns afresh resolves what the first sums could not hold.
/// Columns past `pivots` are replaced but never subtracted.
std::optional<Sparse> weak_residuals(const Matrix<Dd>& sums, Index pivots, const Workers& workers);

/// Each round of that gains about 13 digits of condition.
inline constexpr int kMostMixings = 4;

/// R with RᵀR = sums, one row for each pivot that stands out from the noise.
Matrix<Dd> root_of(Matrix<Dd> sums, const VectorXd& noise, const Workers& workers);

/// Whether the j-th pivot is larger than the noise of the sums could have made it.
inline bool stands_out(const Matrix<Dd>& eliminated, Index j, const VectorXd& noise) {
  return eliminated(j, j).high > 8 * combined_size(eliminated, j, noise);
}

}  // namespace gramfit
