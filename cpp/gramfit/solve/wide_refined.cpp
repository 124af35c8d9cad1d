#include "gramfit/solve/wide_refined.h"

#include <mutex>
#include <utility>

#include "gramfit/base/products.h"
#include "gramfit/gram/rank.h"

namespace gramfit {
namespace {

/// Beyond this condition of K, a step gains too few digits, and the least singular value has too
/// few.
constexpr double kMostCondition = 1e10;

/// Columns of C in one task: a few hundred kilobytes, at a few hundred rows.
constexpr Index kTaskColumns = 256;

/// Those of one task in a sweep, which are read twice and so should stay in the second cache.
constexpr Index kSweepColumns = 96;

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
  least_ = factor_.rcond() * kernel_.cwiseAbs().colwise().sum().maxCoeff();
  usable_ = least_ > size_ / kMostCondition && least_ > kSignificance * rounding();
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

Matrix<Dd> RefinedWideSolver::sweep(const Matrix<Dd>& a, Matrix<Dd>& x,
                                    const Workers& workers) const {
  const Index terms = rows_->terms() - 1;
  const Index tasks = ceil_divide(terms, kSweepColumns);
  const Index stride = high_.rows();
  Reduction<Matrix<Dd>> total(tasks);
  const auto cycles = kCycles<Dd> * static_cast<double>(high_.size() * a.cols());
  for_each_task(workers.for_cycles(cycles), tasks, [&](Index task) {
    const Index first = 1 + task * terms / tasks;
    const Index count = 1 + (task + 1) * terms / tasks - first;
    const double* high = high_.col(first).data();
    const double* low = low_.size() > 0 ? low_.col(first).data() : nullptr;
    const auto lanes = [=](Index start, auto read) {
      return Twofold<Vec>(read(high + start), low != nullptr ? read(low + start) : Vec{});
    };
    const auto along_row = [=](Index t, Index i) {
      return lanes(i + t * stride, [=](const double* at) {
        return make_vec([=](Index lane) { return at[lane * stride]; });
      });
    };
    const auto along_column = [=](Index i, Index t) {
      return lanes(i + t * stride, [](const double* at) { return load(at); });
    };
    const Matrix<Dd> part = times_by_lanes(count, along_row, a);
    x.middleRows(first, count) = part;
    total.add(task, times_by_lanes(round_up(a.rows(), kLanes), along_column, part), add_to);
  });
  return total.take().topRows(a.rows());
}

void RefinedWideSolver::correct(const MatrixXd& change, Matrix<Dd>& x,
                                const Workers& workers) const {
  const Index terms = rows_->terms() - 1;
  const VectorXd shares = roots_.cast<double>() / square(norms_[0]);
  MatrixXd mean_changes(ceil_divide(terms, kSweepColumns), change.cols());
  const auto cycles = static_cast<double>(high_.size() * (4 + change.cols())) / kLanes;
  for_each_task(workers.for_cycles(cycles), mean_changes.rows(), [&](Index task) {
    const Index first = 1 + task * kSweepColumns;
    const auto c = high_.block(0, first, change.rows(), std::min(kSweepColumns, 1 + terms - first));
    const MatrixXd part = c.transpose() * change;
    const VectorXd means = c.transpose() * shares;
    x.middleRows(first, c.cols()) += part.cast<Dd>();
    mean_changes.row(task) = means.transpose().lazyProduct(part);
  });
  if (rows_->intercept) x.row(0) -= mean_changes.colwise().sum().cast<Dd>();
}

std::optional<WideAnswer<Dd>> RefinedWideSolver::solve(double l2, const Workers& workers) const {
  constexpr int kMostSteps = 6;
  constexpr double kSmall =
      1e-22;  // of the multipliers: enough for coefficients 10⁹ times below usual
  const Dd ridge = rows_->ridge<Dd>(l2);
  if (!std::isfinite(square(ridge.high))) return std::nullopt;
  std::optional<Eigen::LLT<MatrixXd>> own;
  const Eigen::LLT<MatrixXd>& factor = l2 > 0 ? own.emplace(penalised(l2)) : factor_;
  WideAnswer<Dd> answer{.x = large_matrix<Dd>(rows_->terms(), y_.cols()), .norms = norms_};
  Matrix<Dd> a = Matrix<Dd>::Zero(y_.rows(), y_.cols());
  Matrix<Dd> gap = y_;
  rows_->centre(roots_, gap);
  MatrixXd step = factor.solve(gap.cast<double>());
  // A step errs by at most this share of itself: K's rounding over its least eigenvalue.
  const double rate =
      16 * kUnit * (size_ * static_cast<double>(a.rows()) + ridge.high) / (least_ + ridge.high);
  for (int count = 0; count < kMostSteps; ++count) {
    a += step.cast<Dd>();
    rows_->centre(roots_, a);
    answer.residuals = ridge * a;
    gap = y_ - sweep(a, answer.x, workers) - answer.residuals;
    answer.x.row(0) = rows_->centre(roots_, gap);
    step = factor.solve(gap.cast<double>());
    const ArrayXd sizes = a.cast<double>().colwise().norm();
    answer.step = step.colwise().norm().transpose().array() + 4 * kUnitSquared * sizes;
    if ((answer.step.array() <= kSmall * sizes).all()) return answer;
    if ((rate * answer.step.array() <= kSmall * sizes).all()) {
      Matrix<Dd> last = step.cast<Dd>();
      rows_->centre(roots_, last);
      correct(last.cast<double>(), answer.x, workers);
      answer.residuals += ridge * last;
      answer.step = rate * answer.step.array() + 4 * kUnitSquared * sizes;
      return answer;
    }
  }
  return std::nullopt;
}

/// With M the inverse of K + l2·I on what is orthogonal to the root weights, the residuals are
/// l2·M·y, and a fold's block of I − H is l2 times its block of M. So nothing is subtracted,
/// however near to 1 the leverages are.
std::optional<MatrixXd> RefinedWideSolver::held_out(double l2, std::span<const Index> bounds,
                                                    const Workers& workers) const {
  constexpr double kMostInflation = 1e5;  // leaves 11 digits
  MatrixXd w = penalised(l2);
  if (!w.allFinite() || !invert_cholesky(w, workers)) return std::nullopt;
  const ArrayXd variances = w.rowwise().squaredNorm();
  if (!(variances.maxCoeff() * size_ <= kMostInflation)) return std::nullopt;
  if (rows_->intercept) {
    const VectorXd along = roots_.cast<double>() / norms_[0];
    w -= along * (along.transpose() * w);
  }
  Matrix<Dd> y = y_;
  rows_->centre(roots_, y);
  w.transposeInPlace();
  MatrixXd residuals = w.transpose() * (w * y.cast<double>());
  for (Index fold = 0; fold + 1 < std::ssize(bounds); ++fold) {
    const Index first = bounds[fold];
    const Index count = bounds[fold + 1] - first;
    MatrixXd block = w.middleCols(first, count).transpose() * w.middleCols(first, count);
    if (!invert_cholesky(block, workers)) return std::nullopt;
    const ArrayXd inflations =
        variances.segment(first, count) * block.rowwise().squaredNorm().array();
    if (!(inflations.maxCoeff() <= kMostInflation)) return std::nullopt;
    residuals.middleRows(first, count) =
        block * (block.transpose() * residuals.middleRows(first, count));
  }
  return residuals;
}

}  // namespace gramfit
