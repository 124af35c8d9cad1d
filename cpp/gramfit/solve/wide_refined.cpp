#include "gramfit/solve/wide_refined.h"

#include <mutex>
#include <utility>

#include "gramfit/gram/rank.h"

namespace gramfit {
namespace {

/// Beyond this condition of K, a step gains too few digits, and the least singular value has too
/// few.
constexpr double kMostCondition = 1e10;

/// Columns of C in one task: a few hundred kilobytes, at a few hundred rows.
constexpr Index kTaskColumns = 256;

void add_to(Matrix<Dd>& total, const Matrix<Dd>& part) { total += part; }

}  // namespace

RefinedWideSolver::RefinedWideSolver(const WideRows& rows, const Workers& workers) : rows_(&rows) {
  read(workers);
  kernel_ = row_products(workers);
  size_ = kernel_.diagonal().mean();
  if (!norms_.allFinite() || !(size_ > 0) || rows.count() <= Index{rows.intercept}) return;
  const VectorXd along = roots_.cast<double>() / norms_[0];
  if (rows.intercept) {  // K ← P·K·P + size·(I − P), where P projects the root weights out
    VectorXd half = kernel_ * along;
    half -= (half.dot(along) + size_) / 2 * along;
    kernel_.noalias() -= half * along.transpose();
    kernel_.noalias() -= along * half.transpose();
  }
  factor_.compute(kernel_);
  if (factor_.info() != Eigen::Success) return;
  const double least = factor_.rcond() * kernel_.cwiseAbs().colwise().sum().maxCoeff();
  usable_ = least > size_ / kMostCondition && least > kSignificance * rounding();
  root_ = factor_.matrixU();
  if (rows.intercept) root_ -= (root_ * along) * along.transpose();
}

void RefinedWideSolver::read(const Workers& workers) {
  const Design design(*rows_->table, rows_->basis);
  const Index count = rows_->count();
  const Index terms = rows_->terms();
  const VectorXd units = VectorXd::NullaryExpr(
      design.columns(), [&](Index j) { return j < terms ? scaled(1.0, rows_->units[j]) : 1; });
  high_ = large_matrix<double>(round_up(count, kRowGroup), design.columns());
  std::once_flag any_low;
  Reduction<VectorXd> squares(high_.rows() / kRowGroup);
  share(workers.for_cycles(4 * high_.size()), high_.rows() / kRowGroup, [&](Tasks& tasks) {
    Tile<Dd> tile(kRowGroup, design.columns());
    while (tasks.next()) {
      const Index first = tasks.index() * kRowGroup;
      design.fill(rows_->rows().slice(first, kRowGroup), tile);
      const auto high = tile.high.topRows<kRowGroup>();
      const auto low = tile.low.topRows<kRowGroup>();
      high_.middleRows<kRowGroup>(first) = high * units.asDiagonal();
      if (low.cwiseAbs().colwise().sum().sum() != 0) {
        std::call_once(
            any_low, [&] { (low_ = large_matrix<double>(high_.rows(), high_.cols())).setZero(); });
        low_.middleRows<kRowGroup>(first) = low * units.asDiagonal();
      }
      squares.add(tasks.index(), high.colwise().squaredNorm(),
                  [](VectorXd& total, const VectorXd& part) { total += part; });
    }
  });
  norms_ = squares.take().cwiseSqrt();
  const auto entry = [&](Index i, Index j) {
    return Dd(high_(i, j), low_.size() > 0 ? low_(i, j) : 0);
  };
  roots_ = Matrix<Dd>::NullaryExpr(count, 1, entry);
  y_ = Matrix<Dd>::NullaryExpr(count, design.columns() - terms,
                               [&](Index i, Index k) { return entry(i, terms + k); });
}

/// A task takes a block of K over a run of the terms. Few rows make few blocks, and so need many
/// runs.
MatrixXd RefinedWideSolver::row_products(const Workers& workers) const {
  constexpr Index kBlockRows = 384;
  constexpr Index kTasks = 32;
  const Index count = rows_->count();
  const auto c = high_.topRows(count).middleCols(1, rows_->terms() - 1);
  const Index blocks = ceil_divide(count, kBlockRows);
  const Index height = round_up(ceil_divide(count, blocks), kLanes);
  const Index runs =
      std::clamp<Index>(kTasks / (blocks * blocks), 1, ceil_divide(c.cols(), kTaskColumns));
  const Index width = ceil_divide(c.cols(), runs);
  std::vector<MatrixXd> parts(runs, MatrixXd::Zero(count, count));
  const Workers useful =
      workers.for_cycles(kCycles<double> * static_cast<double>(count * c.size()) / 4);
  for_each_task(useful, runs * blocks * blocks, [&](Index task) {
    const Index run = task % runs;
    const Index i = task / runs % blocks * height;
    const Index j = task / runs / blocks * height;
    if (i < j || run * width >= c.cols()) return;
    const auto rows = [&](Index first) {
      return c.block(first, run * width, std::min(height, count - first),
                     std::min(width, c.cols() - run * width));
    };
    auto block = parts[run].block(i, j, rows(i).rows(), rows(j).rows());
    if (i == j) {
      block.selfadjointView<Eigen::Lower>().rankUpdate(rows(i));
    } else {
      block.noalias() = rows(i) * rows(j).transpose();
    }
  });
  for (Index run = 1; run < runs; ++run) parts[0] += parts[run];
  return parts[0].selfadjointView<Eigen::Lower>();
}

/// The squared norm of the rounding in the stored values of one row.
double RefinedWideSolver::rounding() const {
  const VectorXd errors = rows_->rounding_errors(rows_->table->feature_rounding(), norms_);
  return errors.squaredNorm() * square(roots_.cast<double>().maxCoeff() / norms_[0]);
}

MatrixXd RefinedWideSolver::penalised(double l2) const {
  MatrixXd matrix = kernel_;
  matrix.diagonal().array() += rows_->ridge<double>(l2);
  return matrix;
}

Matrix<Dd> RefinedWideSolver::centre(Matrix<Dd>& columns) const {
  if (!rows_->intercept) return Matrix<Dd>::Zero(1, columns.cols());
  const Matrix<Dd> means = inner(roots_, columns) / inner(roots_, roots_)(0, 0);
  columns -= times(roots_, means);
  return means;
}

Matrix<Dd> RefinedWideSolver::sweep(const Matrix<Dd>& a, Matrix<Dd>& x,
                                    const Workers& workers) const {
  using Lanes = Twofold<Vec>;
  constexpr Index kChains = kRowGroup / kLanes;
  const Index vectors = high_.rows() / kLanes;
  std::vector<Lanes> packed(vectors * a.cols(), Lanes(Vec{}));
  for (Index k = 0; k < a.cols(); ++k) {
    for (Index i = 0; i < a.rows(); ++i) {
      packed[k * vectors + i / kLanes].high[i % kLanes] = a(i, k).high;
      packed[k * vectors + i / kLanes].low[i % kLanes] = a(i, k).low;
    }
  }
  const Index tasks = ceil_divide(rows_->terms() - 1, kTaskColumns);
  Reduction<Matrix<Dd>> total(tasks);
  const auto cycles = 2 * kCycles<Dd> * static_cast<double>(high_.size() * a.cols());
  for_each_task(workers.for_cycles(cycles), tasks, [&](Index task) {
    std::vector<Lanes> fitted(packed.size(), Lanes(Vec{}));
    const Index first = 1 + task * kTaskColumns;
    for (Index t = first; t < std::min(first + kTaskColumns, rows_->terms()); ++t) {
      const double* high = high_.col(t).data();
      const double* low = low_.size() > 0 ? low_.col(t).data() : nullptr;
      const auto column = [=](Index v) {
        return Lanes(load(high + v * kLanes), low != nullptr ? load(low + v * kLanes) : Vec{});
      };
      for (Index k = 0; k < a.cols(); ++k) {
        std::array<Lanes, kChains> sums{};
        for (Index v = 0; v < vectors; v += kChains) {
          for (Index c = 0; c < kChains; ++c) {
            sums[c] = multiply_add(column(v + c), packed[k * vectors + v + c], sums[c]);
          }
        }
        x(t, k) = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
        const Lanes factor = broadcast(x(t, k));
        Lanes* out = &fitted[k * vectors];
        for (Index v = 0; v < vectors; ++v) out[v] = multiply_add(column(v), factor, out[v]);
      }
    }
    total.add(task,
              Matrix<Dd>::NullaryExpr(a.rows(), a.cols(),
                                      [&](Index i, Index k) {
                                        const Lanes& sums = fitted[k * vectors + i / kLanes];
                                        return Dd(sums.high[i % kLanes], sums.low[i % kLanes]);
                                      }),
              add_to);
  });
  return total.take();
}

std::optional<WideAnswer<Dd>> RefinedWideSolver::solve(double l2, const Workers& workers) const {
  constexpr int kMostSteps = 6;
  constexpr double kSmall =
      1e-22;  // of the multipliers: enough for coefficients 10⁹ times below usual
  const Dd ridge = rows_->ridge<Dd>(l2);
  if (!std::isfinite(square(ridge.high))) return std::nullopt;
  std::optional<Eigen::LLT<MatrixXd>> own;
  const Eigen::LLT<MatrixXd>& factor = l2 > 0 ? own.emplace(penalised(l2)) : factor_;
  WideAnswer<Dd> answer{.x = Matrix<Dd>(rows_->terms(), y_.cols()), .norms = norms_};
  Matrix<Dd> a = Matrix<Dd>::Zero(y_.rows(), y_.cols());
  Matrix<Dd> gap = y_;
  centre(gap);
  MatrixXd step = factor.solve(gap.cast<double>());
  for (int count = 0; count < kMostSteps; ++count) {
    a += step.cast<Dd>();
    centre(a);
    answer.residuals = ridge * a;
    gap = y_ - sweep(a, answer.x, workers) - answer.residuals;
    answer.x.row(0) = centre(gap);
    step = factor.solve(gap.cast<double>());
    const ArrayXd sizes = a.cast<double>().colwise().norm();
    answer.step = step.colwise().norm().transpose().array() + 4 * kUnitSquared * sizes;
    if ((answer.step.array() <= kSmall * sizes).all()) return answer;
  }
  return std::nullopt;
}

/// With M the inverse of K + l2·I on what is orthogonal to the root weights, the residuals are
/// l2·M·y and 1 − h is l2 times M's diagonal. So nothing is subtracted, however near to 1 the
/// leverages are.
std::optional<MatrixXd> RefinedWideSolver::leave_one_out(double l2, const Workers& workers) const {
  constexpr double kMostInflation = 1e5;  // leaves 11 digits
  MatrixXd w = penalised(l2);
  if (!w.allFinite() || !invert_cholesky(w, workers)) return std::nullopt;
  const ArrayXd variances = w.rowwise().squaredNorm();
  if (rows_->intercept) {
    const VectorXd along = roots_.cast<double>() / norms_[0];
    w -= along * (along.transpose() * w);
  }
  const ArrayXd diagonal = w.rowwise().squaredNorm();
  if (!((variances * size_).max(variances / diagonal).maxCoeff() <= kMostInflation))
    return std::nullopt;
  Matrix<Dd> y = y_;
  centre(y);
  return (w * (w.transpose() * y.cast<double>())).array().colwise() / diagonal;
}

}  // namespace gramfit
