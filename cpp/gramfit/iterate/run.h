// What the iterative solvers share: their settings, their record, and their results.
#pragma once

#include <atomic>
#include <exception>

#include "gramfit/gram/certified.h"
#include "gramfit/solve/normal_equations.h"

namespace gramfit {

struct Schedule {
  /// If set, steps at this rate in the raw parameters. If not, the solver scales its own steps.
  std::optional<double> learning_rate;
  double decay = 1;
  MatrixXd init;  ///< terms × targets, in the user's units
  double tol = 0;
  std::optional<double> gradient_tol;
  Index max_steps = 0;
  Index record = 0;  ///< keep every this-many-th step; 0 keeps none
  Index batch_size = 0;
  std::shared_ptr<std::atomic<Index>> steps = std::make_shared<std::atomic<Index>>(0);  ///< so far

  [[nodiscard]] bool tests_tol() const { return tol > 0 && !gradient_tol; }
};

struct Run {
  Solution solution;
  bool converged = false;
  Index steps = 0;
  /// The history. For each of its rows, `params` holds a column-major terms × targets matrix.
  std::vector<double> params, gradient_norm2, score, loss;
};

struct Divergence : std::exception {
  Divergence(Index step, double stable_rate) : step(step), stable_rate(stable_rate) {}
  Index step;
  double stable_rate;
};

/// Counts, records and tests the steps, all in the user's units. Borrows its arguments.
class Monitor {
 public:
  Monitor(const Coordinates<Dd>& coordinates, const Schedule& schedule);

  [[nodiscard]] Working<double> unknowns(const MatrixXd& params) const;
  [[nodiscard]] Solution solution(const Working<double>& x) const;

  /// Whether the history has a row for the present step. record() writes or overwrites it.
  [[nodiscard]] bool recording() const {
    return schedule_.record > 0 && run.steps % schedule_.record == 0;
  }
  void record(const Working<double>& x, const MatrixXd& gradient, double score, double loss);

  [[nodiscard]] bool meets_gradient_tol(const MatrixXd& gradient) const {
    return schedule_.gradient_tol && gradient_norm2(gradient) <= *schedule_.gradient_tol;
  }

  /// Returns whether another step is allowed.
  bool count_step() {
    schedule_.steps->store(++run.steps, std::memory_order_relaxed);
    return run.steps < schedule_.max_steps;
  }

  Run run;

 private:
  [[nodiscard]] double gradient_norm2(const MatrixXd& gradient) const;

  const Coordinates<Dd>& coordinates_;
  const Schedule& schedule_;
  Sparse<Dd> from_raw_;
  std::vector<int> exponents_;
};

/// What the exact solver knows of a Gram: the least loss, the curvature, and the rank.
struct Optimum {
  Optimum(const CertifiedGram& gram, const Objective& objective, const Workers& workers);

  /// Per target, √(Σw·r² + l2·‖coef‖²) in the user's units, for a solution that has its residuals.
  [[nodiscard]] ArrayXd root_loss(const Solution& solution) const;

  /// W with Wᵀ·H·W = I for the Hessian H, in coordinates that have had no substitution. At a point
  /// with gradient g, the loss exceeds the least by ‖Wᵀg‖².
  [[nodiscard]] MatrixXd whitener(const Coordinates<Dd>& coordinates) const;

  /// Moves a solution in the Gram's basis to the one of least norm with the same fitted values.
  void shorten(Solution& solution, const Workers& workers) const;

  Objective objective;
  Covariance covariance;
  Solution exact;
};

}  // namespace gramfit
