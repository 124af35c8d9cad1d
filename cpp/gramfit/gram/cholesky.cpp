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

/// The first and the number of the longest run of terms that are orthogonal to each other, as the
/// dummies of one column are.
template <class Scalar>
std::pair<Index, Index> longest_diagonal(const Sums<Scalar>& sums) {
  std::pair<Index, Index> longest;
  for (Index j = 0, first = 0; j < sums.terms(); ++j) {
    Index i = j;
    while (i > first && is_zero(sums.products(i - 1, j))) --i;
    first = i;
    if (j + 1 - first > longest.second) longest = {first, j + 1 - first};
  }
  return longest;
}

/// W with such a run taken first, at the cost of the other terms. It is not triangular.
/// `entry(i, j)` is the matrix.
template <class Entry>
bool invert_around_diagonal(MatrixXd& w, Index first, Index count, Entry entry,
                            const Workers& workers) {
  const Index others = w.cols() - count;
  const auto other = [&](Index k) { return k < first ? k : k + count; };
  const VectorXd roots =
      VectorXd::NullaryExpr(count, [&](Index i) { return std::sqrt(entry(first + i, first + i)); });
  if (!(roots.array() > 0).all()) return false;
  const MatrixXd beside = MatrixXd::NullaryExpr(
      count, others, [&](Index i, Index k) { return entry(first + i, other(k)) / roots[i]; });
  MatrixXd rest = MatrixXd::NullaryExpr(
      others, others, [&](Index k, Index l) { return entry(other(k), other(l)); });
  rest.noalias() -= beside.transpose() * beside;
  if (!invert_cholesky(rest, workers)) return false;
  const MatrixXd shed = beside * rest;
  w.setZero();
  w.diagonal().segment(first, count) = roots.cwiseInverse();
  for (Index l = 0; l < others; ++l) {
    w.col(other(l)).segment(first, count) = -shed.col(l).cwiseQuotient(roots);
    for (Index k = 0; k <= l; ++k) w(other(k), other(l)) = rest(k, l);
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
  const auto skipped = [&](Index j) { return skip_zeros && is_zero(sums.diagonal(j)); };
  const auto [first, count] = longest_diagonal(sums);
  const bool around = count > kMostUnblocked && 2 * count > size;
  if (around) {
    const auto entry = [&](Index i, Index j) {
      return i == j && skipped(j) ? 1 : rounded(sums.products(i, j));
    };
    if (!invert_around_diagonal(factor.w, first, count, entry, workers)) return std::nullopt;
  } else {
    for (Index j = 0; j < size; ++j) {
      factor.w.col(j).tail(size - j) = sums.products.col(j).tail(size - j).template cast<double>();
      factor.w(j, j) += skipped(j) ? 1 : 0;
    }
    if (!invert_cholesky(factor.w, workers)) return std::nullopt;
  }
  for (Index j = 0; j < size; ++j) {
    if (skipped(j)) factor.w(j, j) = 0;
    const bool alone = around && j >= first && j < first + count;
    const Index top = alone ? j : 0;
    const Index height = (around && !alone ? size : j + 1) - top;
    factor.variances.segment(top, height) += factor.w.col(j).segment(top, height).cwiseAbs2();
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
