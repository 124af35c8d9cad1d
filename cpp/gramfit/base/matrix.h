// Eigen's matrices over double, double-double and Big, and the few products that the core takes of
// the latter two. Those run down columns, so that the compiler vectorises them, and skip zeros.
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>

#include "gramfit/base/big.h"

template <class Scalar>
  requires(gramfit::kIsDd<Scalar> || gramfit::kIsBig<Scalar>)
struct Eigen::NumTraits<Scalar> : Eigen::NumTraits<double> {
  using Real = Scalar;
  using NonInteger = Scalar;
  using Nested = Scalar;
  using Literal = Scalar;
  // NOLINTBEGIN(readability-identifier-naming): Eigen's names
  static constexpr int RequireInitialization = gramfit::kIsBig<Scalar>;
  static constexpr int AddCost = 11;
  static constexpr int MulCost = 7;
  // NOLINTEND(readability-identifier-naming)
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
template <class Scalar>
using Sparse = Eigen::SparseMatrix<Scalar>;

/// About the processor cycles of one multiply-add within a loop.
template <class Scalar>
inline constexpr double kCycles = kIsBig<Scalar> ? 100 : (kIsDd<Scalar> ? 12.0 : 1.0) / kLanes;

/// Asks for large pages, before the memory is first touched. Small ones take longer to fault in
/// than most passes take to fill them.
void prefer_large_pages(void* data, std::size_t bytes);

/// An uninitialised matrix that may be large.
template <class Scalar>
Matrix<Scalar> large_matrix(Index rows, Index columns) {
  constexpr std::size_t kTwoLargePages = 4U << 20U;
  Matrix<Scalar> matrix(rows, columns);
  const std::size_t bytes = matrix.size() * sizeof(Scalar);
  if (bytes >= kTwoLargePages) prefer_large_pages(matrix.data(), bytes);
  return matrix;
}

/// y += a·x
template <class Scalar>
inline void add_multiple(Scalar* __restrict y, Scalar a, const Scalar* __restrict x, Index size) {
  for (Index i = 0; i < size; ++i) y[i] = multiply_add(a, x[i], y[i]);
}

inline double dot(const double* a, const double* b, Index size) {
  return VectorXd::Map(a, size).dot(VectorXd::Map(b, size));
}
Dd dot(const Dd* a, const Dd* b, Index size);
Big dot(const Big* a, const Big* b, Index size);

/// times(), for an `a` of at least kLanes rows.
Matrix<Dd> times_by_lanes(const Matrix<Dd>& a, const Matrix<Dd>& b);

/// The same for a sparse `a`, and a `b` of at least kLanes columns.
Matrix<Dd> times_by_lanes(const Sparse<Dd>& a, const Matrix<Dd>& b, Index rows);

/// a·b, where b counts as padded with zero rows up to the width of a.
template <class Scalar>
Matrix<Scalar> times(const Matrix<Scalar>& a, const Matrix<Scalar>& b) {
  if constexpr (kIsDd<Scalar>) {
    if (a.rows() >= kLanes) return times_by_lanes(a, b);
  }
  Matrix<Scalar> product = Matrix<Scalar>::Zero(a.rows(), b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index k = 0; k < b.rows(); ++k) {
      if (!is_zero(b(k, j)))
        add_multiple(product.col(j).data(), b(k, j), a.col(k).data(), a.rows());
    }
  }
  return product;
}

/// Calls visit(row, value) for the nonzeros of column j, with rising rows.
template <class Scalar, class Visit>
inline void each_entry(const Sparse<Scalar>& map, Index j, Visit visit) {
  for (typename Sparse<Scalar>::InnerIterator entry(map, j); entry; ++entry) {
    visit(entry.row(), entry.value());
  }
}

/// a times the first `columns` columns of b.
template <class Scalar>
Matrix<Scalar> times(const Matrix<Scalar>& a, const Sparse<Scalar>& b, Index columns) {
  Matrix<Scalar> product = Matrix<Scalar>::Zero(a.rows(), columns);
  for (Index j = 0; j < columns; ++j) {
    each_entry(b, j, [&](Index k, const Scalar& value) {
      add_multiple(product.col(j).data(), value, a.col(k).data(), a.rows());
    });
  }
  return product;
}

/// The first b.rows() columns of a, which are zero below row `rows`, times b.
template <class Scalar>
Matrix<Scalar> times(const Sparse<Scalar>& a, const Matrix<Scalar>& b, Index rows) {
  if constexpr (kIsDd<Scalar>) {
    if (b.cols() >= kLanes) return times_by_lanes(a, b, rows);
  }
  Matrix<Scalar> product = Matrix<Scalar>::Zero(rows, b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index k = 0; k < b.rows(); ++k) {
      if (is_zero(b(k, j))) continue;
      each_entry(a, k, [&](Index i, const Scalar& value) {
        product(i, j) = multiply_add(value, b(k, j), product(i, j));
      });
    }
  }
  return product;
}

template <class Scalar>
Sparse<Scalar> times(const Sparse<Scalar>& a, const Sparse<Scalar>& b) {
  return a * b;
}

/// aᵀ·b
template <class Scalar>
Matrix<Scalar> inner(const Matrix<Scalar>& a, const Matrix<Scalar>& b) {
  return Matrix<Scalar>::NullaryExpr(a.cols(), b.cols(), [&](Index i, Index j) {
    return dot(a.col(i).data(), b.col(j).data(), a.rows());
  });
}

/// Σ (x[i]·sizes[i])² over a column: its squared size if nothing in it cancelled.
template <class Column>
double combined_square(const Column& x, const VectorXd& sizes) {
  double sum = 0;
  for (Index i = 0; i < x.size(); ++i) sum += square(rounded(x[i]) * sizes[i]);
  return sum;
}

/// |map|ᵀ·sizes: how large each new column would be if nothing in it cancelled.
template <class Scalar>
VectorXd magnitudes(const Sparse<Scalar>& map, const VectorXd& sizes) {
  VectorXd result = VectorXd::Zero(map.cols());
  for (Index j = 0; j < map.cols(); ++j) {
    each_entry(map, j, [&](Index i, const Scalar& value) {
      result[j] += std::abs(rounded(value)) * sizes[i];
    });
  }
  return result;
}

/// Builds a map from its nonzeros: column(j, emit) calls emit(row, value) with rising rows.
template <class Scalar, class Column>
Sparse<Scalar> build_sparse(Index rows, Index columns, Column column) {
  Sparse<Scalar> map(rows, columns);
  map.reserve(2 * columns);
  for (Index j = 0; j < columns; ++j) {
    map.startVec(j);
    column(j, [&](Index row, const Scalar& value) {
      if (!is_zero(value)) map.insertBack(row, j) = value;
    });
  }
  map.finalize();
  return map;
}

/// The i-th of a fixed sequence of numbers, of size 1/2 to 1 and either sign, that is unrelated to
/// any data. A combination with such factors is nonzero wherever one of its parts is.
double generic_factor(Index i);

}  // namespace gramfit
