// Eigen's matrices over double and double-double, and the few products that the core takes of the
// latter. Those run down columns, so that the compiler vectorises them; Eigen's would not be.
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include "gramfit/base/twofold.h"

template <>
struct Eigen::NumTraits<gramfit::Dd> : Eigen::NumTraits<double> {
  using Real = gramfit::Dd;
  using NonInteger = gramfit::Dd;
  using Nested = gramfit::Dd;
  using Literal = gramfit::Dd;
  static constexpr int AddCost = 11;  // NOLINT(readability-identifier-naming): Eigen's name
  static constexpr int MulCost = 7;   // NOLINT(readability-identifier-naming)
};

namespace gramfit {

template <class Scalar>
using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;
template <class Scalar>
using Vector = Eigen::Matrix<Scalar, Eigen::Dynamic, 1>;
using Eigen::ArrayXd;
using Eigen::MatrixXd;
using Eigen::VectorXd;

/// A change of coordinates. Column j writes new column j as a combination of the old columns, so
/// the map also takes coefficients of the new columns to coefficients of the old.
using Sparse = Eigen::SparseMatrix<Dd>;

/// y += a·x
template <class Scalar>
inline void add_multiple(Scalar* __restrict y, Scalar a, const Scalar* __restrict x, Index size) {
  for (Index i = 0; i < size; ++i) y[i] = multiply_add(a, x[i], y[i]);
}

inline double dot(const double* a, const double* b, Index size) {
  return VectorXd::Map(a, size).dot(VectorXd::Map(b, size));
}

Dd dot(const Dd* a, const Dd* b, Index size);

/// a·b
Matrix<Dd> times(const Eigen::Ref<const Matrix<Dd>>& a, const Eigen::Ref<const Matrix<Dd>>& b);
Matrix<Dd> times(const Matrix<Dd>& a, const Sparse& b);
Sparse times(const Sparse& a, const Sparse& b);

/// a·b, where b counts as padded with zero rows up to the width of a.
Matrix<Dd> times(const Sparse& a, const Matrix<Dd>& b);

/// aᵀ·b
Matrix<Dd> inner(const Eigen::Ref<const Matrix<Dd>>& a, const Eigen::Ref<const Matrix<Dd>>& b);

/// mapᵀ·sums·map, for symmetric sums.
Matrix<Dd> congruence(const Matrix<Dd>& sums, const Sparse& map);

/// |map|ᵀ·sizes: how large each new column would be if nothing in it cancelled.
VectorXd magnitudes(const Sparse& map, const VectorXd& sizes);

/// The square roots of the diagonal.
VectorXd column_norms(const Matrix<Dd>& sums);

Sparse identity(Index size);

/// The inverse of an upper triangular map.
Sparse inverse(const Sparse& map);

/// Builds a map from its nonzeros: column(j, emit) calls emit(row, value) with rising rows.
template <class Column>
Sparse build_sparse(Index rows, Index columns, Column column) {
  Sparse map(rows, columns);
  map.reserve(2 * columns);
  for (Index j = 0; j < columns; ++j) {
    map.startVec(j);
    column(j, [&](Index row, Dd value) {
      if (value.high != 0) map.insertBack(row, j) = value;
    });
  }
  map.finalize();
  return map;
}

/// An upper bound on the eigenvalues of a symmetric matrix: Gershgorin's or Frobenius'.
double eigenvalue_bound(const MatrixXd& symmetric);

}  // namespace gramfit
