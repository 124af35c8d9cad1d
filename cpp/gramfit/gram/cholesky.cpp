#include "gramfit/gram/cholesky.h"

namespace gramfit {
namespace {

/// Up to here, matrix products cost more to set up than to run.
constexpr Index kMostUnblocked = 40;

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

/// The same elimination by panels. With W the inverse factor of a panel's corner, its whole columns
/// are multiplied by that; which leaves W above the diagonal and L below it.
// NOLINTNEXTLINE(misc-no-recursion): a corner has narrower panels
bool invert_blocked(MatrixXd& a, const Workers& workers) {
  // Matrix products want wide panels, and the corners, which one thread factors, narrow ones.
  const Index size = a.cols();
  const Index step = size > 1024 ? 192 : size > 256 ? 72 : 24;
  const Index task_size = std::max<Index>(step, 96);
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  MatrixXd panel;
  for (Index first = 0; first < size; first += step) {
    const Index width = std::min(step, size - first);
    const Index end = first + width;
    MatrixXd corner = a.block(first, first, width, width);
    if (!invert_cholesky(corner, {})) return false;
    a.block(first, first, width, width).setIdentity();

    const Workers useful =
        workers.for_cycles(kCycles<double> * static_cast<double>(size * size * step) / 4);
    panel.resize(size, width);
    for_each_task(useful, ceil_divide(size, task_size), [&](Index task) {
      const Index row = task * task_size;
      const Index rows = std::min(task_size, size - row);
      panel.middleRows(row, rows).noalias() = a.block(row, first, rows, width) * corner;
    });
    for_each_task(useful, ceil_divide(size - end, task_size), [&](Index task) {
      const Index k = end + task * task_size;
      const Index count = std::min(task_size, size - k);
      const auto factors = panel.middleRows(k, count).transpose();
      a.block(0, k, end, count).noalias() -= panel.topRows(end) * factors;
      a.block(k, k, size - k, count).noalias() -= panel.bottomRows(size - k) * factors;
      a.block(k, k, count, count).triangularView<Eigen::StrictlyUpper>().setZero();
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

// NOLINTNEXTLINE(misc-no-recursion): as invert_blocked()
bool invert_cholesky(MatrixXd& a, const Workers& workers) {
  return a.cols() <= kMostUnblocked ? invert_small(a) : invert_blocked(a, workers);
}

template <class Scalar>
std::optional<Float64Factor> float64_factor(const Sums<Scalar>& sums, bool skip_zeros,
                                            const Workers& workers) {
  const Index size = sums.terms();
  Float64Factor factor{large_matrix<double>(size, size), VectorXd::Zero(size), 0};
  for (Index j = 0; j < size; ++j) {
    factor.w.col(j).tail(size - j) = sums.products.col(j).tail(size - j).template cast<double>();
  }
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

Minimum refined_minimum(const Sums<Dd>& sums, const Float64Factor& factor, int most_steps,
                        double tolerance) {
  const auto right = sums.products.rightCols(sums.targets());
  Minimum least{Matrix<Dd>::Zero(sums.terms(), sums.targets()), sums.squares};
  Matrix<Dd> gradient = -right;
  for (int step = 1;; ++step) {
    const VectorXd gains = newton_step(factor.w, gradient, least.x);
    least.squares -= gains.cast<Dd>();
    least.unsettled = 8 * kUnit * factor.inflation * gains;
    const auto allowed = tolerance * least.squares.cast<double>().array();
    if (step == most_steps || (least.unsettled.array() <= allowed).all()) return least;
    gradient = sums.gradient(least.x);
    least.squares = sums.residual_squares(least.x, gradient);
  }
}

template void eliminate(Matrix<Dd>&, const std::function<bool(Index)>&, const Workers&);
template void eliminate(Matrix<Big>&, const std::function<bool(Index)>&, const Workers&);
template std::optional<Float64Factor> float64_factor(const Sums<Dd>&, bool, const Workers&);

}  // namespace gramfit
