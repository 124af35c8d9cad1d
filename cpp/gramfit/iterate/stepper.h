// The step of stochastic gradient descent, wherever the batches come from.
#pragma once

#include "gramfit/iterate/batch.h"
#include "gramfit/iterate/run.h"

namespace gramfit {

/// Takes so many steps or epochs, rounded up. Returns false if the run ended on the way.
using Advance = std::function<bool(double length)>;

class Stepper {
 public:
  /// Works in the raw parameters, unless an optimum is `known` and there is no learning rate. Then
  /// it works in that one's basis, and the steps are preconditioned by its Hessian.
  Stepper(const std::shared_ptr<const Terms>& terms, const Objective& objective, Schedule settings,
          std::optional<Optimum> known = {});
  Stepper(const Stepper&) = delete;  // its members refer to each other

  /// Returns false if the run is over, by `gradient_tol` before the step or by `max_steps` after
  /// it. Throws Divergence.
  bool step(const Batch& batch, const Workers& workers);

  /// All of a step but the move: takes the gradient, records it, and tests it.
  bool measure(const Batch& batch, const Workers& workers);

  /// Gives the history its last row, if that is due.
  void close(const Batch& batch, const Workers& workers);

  /// Closes the run, with its solution at x. The stepper is spent.
  Run finish(const Batch& last, const Workers& workers);

  /// A round is the steps since restart(). The average is that of its iterates.
  void restart();
  [[nodiscard]] Working<double> average() const {
    return fractions_ > 0 ? Working<double>(x_sum_ / fractions_) : x;
  }

  /// The first round has this `length`. The optimum's rows make one of `per_pass`.
  void run_at_fixed_rate(const Advance& advance, double length, double per_pass);

  const Schedule schedule;
  const std::optional<Optimum> optimum;
  const Basis basis;
  const Coordinates<Dd> coordinates;
  const MatrixXd whitener;  ///< empty unless the steps are preconditioned
  Monitor monitor;
  BatchGradient gradient;
  Working<double> x;
  double rate;

 private:
  void record(const Batch& batch, const Workers& workers);
  void check_divergence(const Batch& batch);

  MatrixXd x_sum_, gradient_sum_;  // of the round, as are the next two
  ArrayXd loss_sum_;
  double fractions_ = 0;
  MatrixXd whitened_;
  double usual_loss_ = 0;
};

}  // namespace gramfit
