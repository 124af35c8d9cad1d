#include "gramfit/iterate/stepper.h"

namespace gramfit {

Stepper::Stepper(const std::shared_ptr<const Terms>& terms, const Objective& objective,
                 Schedule settings, std::optional<Optimum> known)
    : schedule(std::move(settings)),
      optimum(std::move(known)),
      basis(optimum && !schedule.learning_rate ? optimum->exact.basis
                                               : Basis::raw(terms, schedule.init.cols())),
      coordinates(basis, objective,
                  optimum ? optimum->exact.gram->norms() : VectorXd::Ones(basis.columns())),
      whitener(optimum && !schedule.learning_rate ? optimum->whitener(coordinates) : MatrixXd()),
      monitor(coordinates, schedule),
      gradient(coordinates),
      x(monitor.unknowns(schedule.init)),
      rate(schedule.learning_rate.value_or(0)) {
  restart();
}

bool Stepper::step(const Batch& batch, const Workers& workers) {
  if (!measure(batch, workers)) return false;
  const MatrixXd& g = gradient.g;
  if (schedule.learning_rate) {
    x -= rate * g;
    rate *= schedule.decay;
  } else {
    whitened_.noalias() = whitener.transpose() * g;
    x.noalias() -= rate * whitener * whitened_;
  }
  x_sum_ += batch.fraction * x;
  fractions_ += batch.fraction;
  gradient_sum_ += g;
  loss_sum_ += gradient.loss();
  return monitor.count_step();
}

bool Stepper::measure(const Batch& batch, const Workers& workers) {
  monitor.recording() ? record(batch, workers) : gradient.evaluate(x, batch, false, workers);
  if (schedule.learning_rate) check_divergence(batch);
  monitor.run.converged = monitor.meets_gradient_tol(gradient.g);
  return !monitor.run.converged;
}

void Stepper::close(const Batch& batch, const Workers& workers) {
  const bool measured = schedule.gradient_tol && monitor.run.converged;
  if (monitor.recording() && !measured) record(batch, workers);
}

Run Stepper::finish(const Batch& last, const Workers& workers) {
  close(last, workers);
  monitor.run.solution = monitor.solution(x);
  if (!schedule.learning_rate) optimum->shorten(monitor.run.solution, workers);
  return std::move(monitor.run);
}

void Stepper::record(const Batch& batch, const Workers& workers) {
  gradient.evaluate(x, batch, true, workers);
  const VectorXd squares = gradient.loss() + gradient.penalties(batch.fraction);
  monitor.record(schedule.learning_rate ? x : average(), gradient.g, gradient.score(),
                 norms_in_user_units(basis, squares).squaredNorm() / 2);
}

/// A run has diverged when its loss dwarfs both the first loss and the targets, at a rate that is
/// unstable on the batch. Its trace bounds the curvature, so 1/trace is a stable rate.
void Stepper::check_divergence(const Batch& batch) {
  constexpr double kGrowth =
      1e6;  // far more than one batch's loss differs from another's by chance
  const double loss = gradient.loss().sum();
  if (monitor.run.steps == 0 && std::isfinite(loss)) usual_loss_ = loss;
  if (loss <= kGrowth * usual_loss_) return;
  const RowSquares squares(*batch.design, batch.rows);
  usual_loss_ = std::max(usual_loss_, squares.targets);
  const double trace = squares.trace + coordinates.objective.l2;
  if (std::isfinite(loss) && (loss <= kGrowth * usual_loss_ || rate * trace <= 2)) return;
  throw Divergence(monitor.run.steps, 1 / trace);
}

void Stepper::restart() {
  gradient_sum_ = x_sum_.setZero(x.rows(), x.cols());
  loss_sum_.setZero(x.cols());
  fractions_ = 0;
}

/// At a fixed rate the iterates never settle, but they can become stationary: a round's mean
/// gradient then promises less than `tol` of the loss. Rounds double, to average the noise away.
void Stepper::run_at_fixed_rate(const Advance& advance, double length, double per_pass) {
  if (!optimum) return void(advance(kInfinity));
  constexpr double kPerfectFit = 1e-12;  // residuals this small beside y are the steps' rounding
  const ArrayXd floor = (kPerfectFit * optimum->exact.totals(false)).cwiseAbs2();
  const MatrixXd w = optimum->whitener(coordinates);
  while (!monitor.run.converged && advance(length)) {
    const double passes = length / per_pass;
    const ArrayXd gain = (w.transpose() * gradient_sum_ / passes).colwise().squaredNorm();
    monitor.run.converged = (gain <= schedule.tol * loss_sum_ / passes + floor).all();
    restart();
    length *= 2;
  }
}

}  // namespace gramfit
