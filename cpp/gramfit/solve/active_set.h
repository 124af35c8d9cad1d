// The lasso, the elastic net and non-negative least squares, by an active-set method on the Gram.
//
// With the nonzero coefficients and their signs known, the answer solves a linear system. The
// method walks towards that system's solution, drops a coefficient that reaches zero on the way,
// and then admits the one whose gradient most exceeds its penalty, until none does. Unlike
// coordinate descent it ends after finitely many steps, whatever the units and correlations of the
// columns. Coordinate descent only supplies a first guess, when many columns are about to enter.
#pragma once

#include "gramfit/solve/solution.h"

namespace gramfit {

/// Gradients are taken in Scalar, and the active columns are factored in Real. It keeps its last
/// answers, so that each solve along a path of penalties starts from the one before.
template <class Scalar, class Real>
class ActiveSet {
 public:
  /// `objective.l1` is ignored.
  ActiveSet(std::shared_ptr<const Gram> gram, const Objective& objective);

  /// Starts from these parameters, in the user's units.
  void start_from(const MatrixXd& params);

  /// Changes the ridge penalty. The last answers stay the starting point.
  void set_l2(double l2);

  /// `digits` in the result accounts for the checked violation of the optimality conditions.
  Solution solve(double l1, const Workers& workers);

 private:
  /// One target's coefficients, with the Cholesky factor R of the active columns' sums.
  struct State {
    Index target;
    VectorXd penalties;
    std::vector<Index> active;
    VectorXd signs;
    Matrix<Scalar> coef;      ///< one column, over all terms
    Matrix<Scalar> gradient;  ///< of the smooth part of the objective, at `coef`
    Matrix<Real> factor;
    VectorXd last_step;  ///< the correction that the active coefficients still lack
    bool rough = false;  ///< while the search takes its gradients in float64
    Index steps = 0;     ///< of the last solve
  };

  /// A column against the active ones: its entries in R, its coefficients on them, and the squared
  /// norm of what is left, or 0 if that is lost in the noise.
  struct Remainder {
    Vector<Real> r;
    Vector<Real> v;
    Real pivot;
  };

  /// How far a column's gradient exceeds its penalty, in a direction that is allowed.
  [[nodiscard]] double excess(const State& state, Index j) const;

  void add_ridge();
  void update_gradient(State& state) const;
  [[nodiscard]] double fit_noise(const State& state) const;
  [[nodiscard]] Remainder project(const State& state, Index column) const;
  void append(State& state, Index column, double sign, const Remainder& remainder) const;
  void restart(State& state, const VectorXd& coef) const;
  bool advance(State& state, const Vector<Real>& direction, double most, Scalar& length) const;
  void descend(State& state) const;
  bool admit(State& state, Index column) const;
  bool optimise(State& state, const Workers& workers) const;
  [[nodiscard]] double estimated_error(const State& state, double rss) const;
  [[nodiscard]] double duality_gap(const State& state, double objective) const;

  std::shared_ptr<const Gram> gram_;
  Objective objective_;
  std::shared_ptr<const Sums<Scalar>> shifted_sums_;
  Sparse<Scalar> from_raw_;  ///< with an intercept, that follows from the rest
  Sparse<Scalar> to_raw_;
  Sums<Scalar> sums_;      ///< of the raw columns, centred if there is an intercept, plus the ridge
  MatrixXd rounded_sums_;  ///< for coordinate descent
  Vector<Scalar> plain_diagonal_;  ///< of `sums_` without the ridge
  VectorXd norms_;                 ///< likewise
  VectorXd ridge_;
  VectorXd means_;
  std::vector<State> states_;
};

}  // namespace gramfit
