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

void eliminate(Matrix<Dd>& sums, Index pivots, const std::function<bool(Index)>& usable,
               const Workers& workers) {
  constexpr Index kPanel = 16;  // columns that stay in cache while they sweep the rest
  const Index size = sums.cols();
  Vector<Dd> reciprocals(pivots);
  for (Index first = 0; first < pivots; first += kPanel) {
    const Index end = std::min(first + kPanel, pivots);
    for (Index k = first; k < end; ++k) {
      apply_pivots(sums.data(), size, k, first, k, reciprocals.data());
      reciprocals[k] = usable(k) ? Dd(1.0) / sums(k, k) : Dd(0.0);
    }
    const Workers useful = workers.for_cycles(static_cast<double>(kPanel * size * (size - end)));
    for_each_task(useful, ceil_divide(size - end, kPanel), [&](Index task) {
      for (Index k = end + task * kPanel; k < std::min(end + (task + 1) * kPanel, size); ++k) {
        apply_pivots(sums.data(), size, k, first, end, reciprocals.data());
      }
    });
  }
  for (Index k = pivots; k < size; ++k) sums.col(k).segment(pivots, k - pivots).setZero();
}

double combined_size(const Matrix<Dd>& eliminated, Index j, const VectorXd& sizes) {
  const auto v = eliminated.col(j).head(j).cast<double>();
  return square(sizes[j]) + v.cwiseProduct(sizes.head(j)).squaredNorm();
}

std::optional<MatrixXd> inverse_factor(const Matrix<Dd>& sums, Index size, const Workers& workers) {
  MatrixXd a = sums.topLeftCorner(size, size).cast<double>();
  if (size <= kMostUnblocked ? invert_small(a) : invert_blocked(a, workers)) return a;
  return std::nullopt;
}

std::optional<Sparse> weak_residuals(const Matrix<Dd>& sums, Index pivots, const Workers& workers) {
  // Fractions of a combination's squared size. Sums good to 30 digits keep 17 of a pivot above the
  // first, and nothing to rely on of one below the second.
  constexpr double kWeak = 1e-13;
  constexpr double kLost = 1e-27;
  const Index size = sums.cols();
  const VectorXd norms = column_norms(sums);
  if (const auto w = inverse_factor(sums, size, workers)) {
    if ((norms.asDiagonal() * *w).squaredNorm() < 0.1 / kWeak) return std::nullopt;
  }
  Matrix<Dd> eliminated = sums;
  const auto above = [&](double fraction, Index j) {
    return eliminated(j, j).high > fraction * combined_size(eliminated, j, norms);
  };
  eliminate(eliminated, pivots, [&](Index j) { return above(kLost, j); }, workers);
  Sparse map = build_sparse(size, size, [&](Index j, auto emit) {
    if (norms[j] > 0 && !above(kWeak, j)) {
      for (Index i = 0; i < j; ++i) emit(i, eliminated(i, j));
    }
    emit(j, 1.0);
  });
  if (map.nonZeros() == size) return std::nullopt;
  return map;
}

Matrix<Dd> root_of(Matrix<Dd> sums, const VectorXd& noise, const Workers& workers) {
  const Index size = sums.cols();
  std::vector<Index> kept;
  const auto usable = [&](Index j) {
    if (stands_out(sums, j, noise)) kept.push_back(j);
    return !kept.empty() && kept.back() == j;
  };
  eliminate(sums, size, usable, workers);
  Matrix<Dd> root = Matrix<Dd>::Zero(std::ssize(kept), size);
  for (Index i = 0; const Index j : kept) {
    root.row(i++).tail(size - j) = sums.col(j).tail(size - j) / square_root(sums(j, j));
  }
  return root;
}

}  // namespace gramfit
