#include "gramfit/base/matrix.h"

#include <algorithm>
#include <array>

namespace gramfit {

Dd dot(const Dd* a, const Dd* b, Index size) {
  constexpr Index kChains = 2 * kLanes;  // independent sums, to fill the lanes and hide latency
  Dd total = 0.0;
  Index i = 0;
  if (size >= 2 * kChains) {
    std::array<Dd, kChains> sums{};
    for (; i + kChains <= size; i += kChains) {
#pragma GCC unroll 1
      for (Index k = 0; k < kChains; ++k) sums[k] = multiply_add(a[i + k], b[i + k], sums[k]);
    }
    for (const Dd sum : sums) total += sum;
  }
  for (; i < size; ++i) total = multiply_add(a[i], b[i], total);
  return total;
}

Matrix<Dd> times(const Eigen::Ref<const Matrix<Dd>>& a, const Eigen::Ref<const Matrix<Dd>>& b) {
  Matrix<Dd> product = Matrix<Dd>::Zero(a.rows(), b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index k = 0; k < b.rows(); ++k) {
      if (b(k, j).high == 0) continue;
      add_multiple(product.col(j).data(), b(k, j), a.col(k).data(), a.rows());
    }
  }
  return product;
}

Matrix<Dd> times(const Matrix<Dd>& a, const Sparse& b) {
  Matrix<Dd> product = Matrix<Dd>::Zero(a.rows(), b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Sparse::InnerIterator entry(b, j); entry; ++entry) {
      add_multiple(product.col(j).data(), entry.value(), a.col(entry.row()).data(), a.rows());
    }
  }
  return product;
}

Sparse times(const Sparse& a, const Sparse& b) { return a * b; }

Matrix<Dd> times(const Sparse& a, const Matrix<Dd>& b) {
  Matrix<Dd> product = Matrix<Dd>::Zero(a.rows(), b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index k = 0; k < b.rows(); ++k) {
      if (b(k, j).high == 0) continue;
      for (Sparse::InnerIterator entry(a, k); entry; ++entry) {
        product(entry.row(), j) = multiply_add(entry.value(), b(k, j), product(entry.row(), j));
      }
    }
  }
  return product;
}

Matrix<Dd> inner(const Eigen::Ref<const Matrix<Dd>>& a, const Eigen::Ref<const Matrix<Dd>>& b) {
  return Matrix<Dd>::NullaryExpr(a.cols(), b.cols(), [&](Index i, Index j) {
    return dot(a.col(i).data(), b.col(j).data(), a.rows());
  });
}

Matrix<Dd> congruence(const Matrix<Dd>& sums, const Sparse& map) {
  const Matrix<Dd> half = times(sums, map).transpose();
  return times(half, map);
}

VectorXd magnitudes(const Sparse& map, const VectorXd& sizes) {
  VectorXd result = VectorXd::Zero(map.cols());
  for (Index j = 0; j < map.cols(); ++j) {
    for (Sparse::InnerIterator entry(map, j); entry; ++entry) {
      result[j] += std::abs(entry.value().high) * sizes[entry.row()];
    }
  }
  return result;
}

VectorXd column_norms(const Matrix<Dd>& sums) {
  return sums.diagonal().unaryExpr([](Dd sum) { return std::sqrt(std::max(sum.high, 0.0)); });
}

Sparse identity(Index size) {
  return build_sparse(size, size, [](Index j, auto emit) { emit(j, 1.0); });
}

Sparse inverse(const Sparse& map) {
  Vector<Dd> x(map.cols());
  return build_sparse(map.cols(), map.cols(), [&](Index j, auto emit) {
    x.head(j + 1) = Vector<Dd>::Unit(j + 1, j);
    for (Index k = j; k >= 0; --k) {
      if (x[k].high == 0) continue;
      x[k] /= map.coeff(k, k);
      for (Sparse::InnerIterator entry(map, k); entry.row() < k; ++entry) {
        x[entry.row()] -= entry.value() * x[k];
      }
    }
    for (Index k = 0; k <= j; ++k) emit(k, x[k]);
  });
}

double eigenvalue_bound(const MatrixXd& symmetric) {
  return std::min(symmetric.cwiseAbs().colwise().sum().maxCoeff(), symmetric.norm());
}

}  // namespace gramfit
