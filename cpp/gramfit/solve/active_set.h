// The lasso, the elastic net and non-negative least squares, by an active-set method on the Gram.
//
// With the nonzero coefficients and their signs known, the answer solves a linear system. The
// method walks towards that system's solution, drops a coefficient that reaches zero on the way,
// and then admits the one whose gradient most exceeds its penalty, until none does. Unlike
// coordinate descent it ends after finitely many steps, whatever the units and correlations of the
// columns.
#pragma once

#include "gramfit/solve/solution.h"

namespace gramfit {

/// Keeps its last answers, so that each solve along a path of penalties starts from the one before.
class ActiveSet {
 public:
  /// `objective.l1` is ignored. The Gram must be precise.
  ActiveSet(std::shared_ptr<const Gram> gram, const Objective& objective);

  /// `digits` in the result accounts for the checked violation of the optimality conditions.
  Solution solve(double l1, const Workers& workers);

 private:
  /// One target's coefficients, with the Cholesky factor R of the active columns' sums.
  struct State {
    std::vector<Index> active;
    Vector<Dd> signs;
    Vector<Dd> coef;  ///< of all columns, −1 at the target
    Matrix<Dd> factor;
    Index steps = 0;  ///< of the last solve
  };

  /// A column against the active ones: its entries in R, its coefficients on them, and the squared
  /// norm of what is left, or 0 if that is lost in the noise.
  struct Remainder {
    Vector<Dd> r;
    Vector<Dd> v;
    Dd pivot;
  };

  /// The gradient of the smooth part of the objective, and how far noise may have moved each entry.
  struct Slope {
    Vector<Dd> gradient;
    VectorXd doubt;
  };

  /// How hard a gradient pulls its coefficient away from zero, in a direction that is allowed.
  [[nodiscard]] Dd pull(Dd gradient) const {
    return objective_.positive || gradient.high < 0 ? -gradient : gradient;
  }

  [[nodiscard]] Slope slope_at(const State& state) const;
  [[nodiscard]] Remainder project(const State& state, Index column) const;
  [[nodiscard]] double undecided_error(const State& state, const Slope& slope, Index target,
                                       const VectorXd& penalties, const Workers& workers) const;
  double optimise(State& state, Index target, const VectorXd& penalties,
                  const Workers& workers) const;
  void descend(State& state, Index target, const VectorXd& penalties) const;
  bool admit(State& state, Index column, double sign) const;
  [[nodiscard]] double duality_gap(const State& state, const Slope& slope,
                                   const VectorXd& penalties) const;
  [[nodiscard]] double condition_error(const State& state) const;

  std::shared_ptr<const Gram> gram_;
  Objective objective_;
  Sparse from_raw_;
  Matrix<Dd> sums_;  ///< of the unshifted columns, centred if there is an intercept, plus the ridge
  VectorXd noise_;
  std::vector<State> states_;
};

}  // namespace gramfit
