#include "gramfit/iterate/stepper.h"

namespace gramfit {

Stepper::Stepper(const Coordinates& coordinates, const Schedule& schedule)
    : chart(coordinates),
      x(chart.unknowns(schedule.init)),
      rate(schedule.learning_rate.value_or(0)),
      schedule_(schedule),
      to_basis_(coordinates.to_basis().cast<double>()),
      penalty_root_(coordinates.penalty_root().cast<double>()),
      l2_(coordinates.objective.l2),
      working_fits_(chart.fits(x).cast<double>()) {
  restart();
}

void Stepper::restart() {
  sum_.setZero(x.rows(), x.cols());
  gradient_sum_ = sum_;
  loss_sum_.setZero(x.cols());
  shares_ = 0;
}

void Stepper::begin_batch() {
  working_fits_.topRows(x.rows()) = x;
  fits_.noalias() = to_basis_ * working_fits_;
  basis_gradient_.setZero(fits_.rows(), fits_.cols());
  loss_.setZero(x.cols());
  scatter_.setZero(x.cols(), 3);
  weight_ = 0;
  fresh_ = false;
}

void Stepper::add(Tile<double>& tile) {
  if (fresh_) begin_batch();
  const auto z = tile.high.topRows(tile.padded);
  const Index terms = z.cols() - x.cols();
  if (residual_.size() < z.rows()) residual_.resize(z.rows());
  auto r = residual_.head(z.rows());
  for (Index k = 0; k < x.cols(); ++k) {
    r = -z.col(terms + k);
    r.noalias() += z.leftCols(terms) * fits_.col(k).head(terms);
    basis_gradient_.col(k).head(terms).noalias() += z.leftCols(terms).transpose() * r;
    loss_[k] += r.squaredNorm();
  }
  if (may_diverge) watch(tile);
  if (!recording()) return;
  const auto roots = z.col(0);
  const double weight = roots.squaredNorm();
  for (Index k = 0; k < x.cols() && weight > 0; ++k) {
    if (weight_ == 0) scatter_(k, 0) = roots.dot(z.col(terms + k)) / weight;
    r = z.col(terms + k) - scatter_(k, 0) * roots;
    scatter_(k, 1) += roots.dot(r);
    scatter_(k, 2) += r.squaredNorm();
  }
  weight_ += weight;
}

void Stepper::add(const Design& design, Rows rows, Tile<double>& tile) {
  for (Index start = 0; start < rows.count; start += kTileRows) {
    design.fill(rows.slice(start, kTileRows), tile);
    add(tile);
  }
}

/// A run has diverged when its loss dwarfs both the first loss and the targets, at a rate that is
/// unstable on the rows at hand. Their trace bounds the curvature, so 1/trace is a stable rate.
void Stepper::watch(Tile<double>& tile) {
  constexpr double kGrowth = 1e6;
  const double loss = loss_.sum();
  if (run.steps == 0 && std::isfinite(loss)) usual_loss_ = loss;
  if (loss <= kGrowth * usual_loss_) return;
  const auto z = tile.high.topRows(tile.padded);
  usual_loss_ = std::max(usual_loss_, z.rightCols(x.cols()).squaredNorm());
  const double tiles =
      std::max(static_cast<double>(schedule_.batch_size) / static_cast<double>(tile.rows), 1.0);
  const double trace = tiles * z.leftCols(z.cols() - x.cols()).squaredNorm() + l2_;
  if (std::isfinite(loss) && (loss <= kGrowth * usual_loss_ || rate * trace <= 2)) return;
  throw Divergence(run.steps, 1 / trace);
}

void Stepper::finish_gradient(double share) {
  fresh_ = true;
  gradient_.noalias() = to_basis_.leftCols(x.rows()).transpose() * basis_gradient_;
  if (l2_ > 0) {
    penalty_.noalias() = penalty_root_ * working_fits_;
    penalty_ *= share;
    gradient_.noalias() += penalty_root_.leftCols(x.rows()).transpose() * penalty_;
  }
  if (!recording()) return;
  const VectorXd totals = (scatter_.col(2) - scatter_.col(1).square() / weight_).max(0.0).sqrt();
  chart.record(whitener.size() > 0 ? average() : x, chart.gradient_norm2(gradient_),
               mean_score(loss_.cwiseSqrt(), totals), run.history);
}

bool Stepper::step(double share) {
  finish_gradient(share);
  if (schedule_.gradient_tol && chart.gradient_norm2(gradient_) <= *schedule_.gradient_tol) {
    run.converged = true;
    return false;
  }
  if (whitener.size() > 0) {
    for (Index k = 0; k < x.cols(); ++k) {
      whitened_.noalias() = rate * (whitener.transpose() * gradient_.col(k));
      x.col(k).noalias() -= whitener * whitened_.col(0);
    }
  } else {
    x -= rate * gradient_;
  }
  rate *= schedule_.decay;
  sum_ += share * x;
  shares_ += share;
  gradient_sum_ += gradient_;
  loss_sum_ += loss_;
  schedule_.steps->store(++run.steps, std::memory_order_relaxed);
  return run.steps < schedule_.max_steps;
}

void Stepper::close(double share) { finish_gradient(share); }

RowLengths row_lengths(const Table& table, const std::shared_ptr<const Terms>& terms) {
  const Basis raw = Basis::raw(terms, total_width(table.targets));
  const Design design(table, raw);
  Tile<double> tile(kTileRows, raw.columns());
  RowLengths lengths;
  for (Index start = 0; start < table.rows; start += kTileRows) {
    design.fill(table.all().slice(start, kTileRows), tile);
    const VectorXd squares =
        tile.high.topLeftCorner(tile.rows, terms->size()).rowwise().squaredNorm();
    lengths = {lengths.total + squares.sum(), std::max(lengths.longest, squares.maxCoeff())};
  }
  return lengths;
}

}  // namespace gramfit
