#include "gramfit/gram/cholesky.h"

#include <Eigen/Cholesky>

namespace gramfit {
namespace {

/// Up to here, Eigen's blocked routines cost more to set up than to run.
constexpr Index kMostUnblocked = 48;

double cube(Index size) { return std::pow(static_cast<double>(size), 3); }

bool invert_small(MatrixXd& a) {
  const Index size = a.cols();
  Eigen::Matrix<double, kMostUnblocked, 1> reciprocals;
  for (Index k = 0; k < size; ++k) {
    apply_pivots(a.data(), size, k, 0, k, reciprocals.data());
    if (!(a(k, k) > 0)) return false;
    reciprocals[k] = 1 / a(k, k);
  }
  for (Index k = 0; k < size; ++k) {
    const double root = std::sqrt(reciprocals[k]);
    for (Index i = 0; i < size; ++i) a(i, k) = i < k ? a(i, k) * root : i == k ? root : 0;
  }
  return true;
}

/// The same elimination by panels, each factored by Eigen's LLT. With A = L·Lᵀ on the panel, its
/// whole columns are multiplied by L⁻ᵀ; that leaves W above the diagonal and L below it.
bool invert_blocked(MatrixXd& a, const Workers& workers) {
  constexpr Index kPanel = 96;
  const Index size = a.cols();
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  MatrixXd panel;
  for (Index first = 0; first < size; first += kPanel) {
    const Index width = std::min(kPanel, size - first);
    const Index end = first + width;
    const Eigen::LLT<MatrixXd> cholesky(a.block(first, first, width, width));
    if (cholesky.info() != Eigen::Success) return false;
    const MatrixXd corner = cholesky.matrixU().solve(MatrixXd::Identity(width, width));
    a.block(first, first, width, width).setIdentity();

    const Workers useful = workers.for_cycles(cube(size) * kPanel / static_cast<double>(8 * size));
    panel.resize(size, width);
    for_each_task(useful, ceil_divide(size, 4 * kPanel), [&](Index task) {
      const Index row = task * 4 * kPanel;
      const Index rows = std::min(4 * kPanel, size - row);
      panel.middleRows(row, rows).noalias() = a.block(row, first, rows, width) * corner;
    });
    for_each_task(useful, ceil_divide(size - end, kPanel), [&](Index task) {
      const Index k = end + task * kPanel;
      const Index count = std::min(kPanel, size - k);
      const auto factors = panel.middleRows(k, count).transpose();
      a.block(0, k, end, count).noalias() -= panel.topRows(end) * factors;
      a.block(k, k, size - k, count).noalias() -= panel.bottomRows(size - k) * factors;
    });
    a.block(0, first, end, width) = panel.topRows(end);
    a.block(end, first, size - end, width).setZero();
  }
  return true;
}

}  // namespace

template <class Scalar>
void eliminate(Matrix<Scalar>& sums, const std::function<bool(Index)>& usable,
               const Workers& workers) {
  constexpr Index kPanel = kIsBig<Scalar> ? 4 : 16;  // columns in cache while they sweep the rest
  const Index size = sums.cols();
  Vector<Scalar> reciprocals(size);
  for (Index first = 0; first < size; first += kPanel) {
    const Index end = std::min(first + kPanel, size);
    for (Index k = first; k < end; ++k) {
      apply_pivots(sums.data(), size, k, first, k, reciprocals.data());
      reciprocals[k] = usable(k) ? Scalar(1.0) / sums(k, k) : Scalar(0.0);
    }
    const double cycles = kCycles<Scalar> * static_cast<double>(kPanel * size * (size - end));
    for_each_task(workers.for_cycles(cycles), ceil_divide(size - end, kPanel), [&](Index task) {
      for (Index k = end + task * kPanel; k < std::min(end + (task + 1) * kPanel, size); ++k) {
        apply_pivots(sums.data(), size, k, first, end, reciprocals.data());
      }
    });
  }
}

bool invert_cholesky(MatrixXd& a, const Workers& workers) {
  return a.cols() <= kMostUnblocked ? invert_small(a) : invert_blocked(a, workers);
}

template <class Scalar>
std::optional<Float64Factor> float64_factor(const Sums<Scalar>& sums, bool skip_zeros,
                                            const Workers& workers) {
  const Index size = sums.terms();
  Float64Factor factor{sums.products.leftCols(size).template cast<double>(), VectorXd::Zero(size),
                       0};
  const auto skipped = [&](Index j) { return skip_zeros && is_zero(sums.diagonal(j)); };
  for (Index j = 0; j < size; ++j) factor.w(j, j) += skipped(j) ? 1 : 0;
  if (!invert_cholesky(factor.w, workers)) return std::nullopt;
  for (Index j = 0; j < size; ++j) {
    if (skipped(j)) factor.w(j, j) = 0;
    factor.variances.head(j + 1) += factor.w.col(j).head(j + 1).cwiseAbs2();
  }
  for (Index j = 0; j < size; ++j) {
    factor.inflation = larger(factor.inflation, factor.variances[j] * rounded(sums.diagonal(j)));
  }
  if (!factor.variances.allFinite()) return std::nullopt;
  return factor;
}

template void eliminate(Matrix<Dd>&, const std::function<bool(Index)>&, const Workers&);
template void eliminate(Matrix<Big>&, const std::function<bool(Index)>&, const Workers&);
template std::optional<Float64Factor> float64_factor(const Sums<Dd>&, bool, const Workers&);

}  // namespace gramfit
