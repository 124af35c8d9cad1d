#include "gramfit/solve/active_set.h"

#include "gramfit/gram/cholesky.h"

namespace gramfit {
namespace {

/// x ← R⁻ᵀ·x, for the leading x.size() columns of an upper triangular R.
void forward_substitute(const Matrix<Dd>& r, Vector<Dd>& x) {
  for (Index j = 0; j < x.size(); ++j) x[j] = (x[j] - dot(r.col(j).data(), x.data(), j)) / r(j, j);
}

/// x ← R⁻¹·x
void back_substitute(const Matrix<Dd>& r, Vector<Dd>& x) {
  for (Index j = x.size() - 1; j >= 0; --j) {
    x[j] /= r(j, j);
    add_multiple(x.data(), -x[j], r.col(j).data(), j);
  }
}

/// Deletes a column of R, and rotates the rest back into a triangle.
void delete_column(Matrix<Dd>& r, Index size, Index column) {
  for (Index j = column; j + 1 < size; ++j) r.col(j).head(j + 2) = r.col(j + 1).head(j + 2);
  for (Index i = column; i + 1 < size; ++i) {
    const Dd length = square_root(r(i, i) * r(i, i) + r(i + 1, i) * r(i + 1, i));
    const Dd cosine = r(i, i) / length;
    const Dd sine = r(i + 1, i) / length;
    for (Index j = i; j + 1 < size; ++j) {
      const Dd upper = r(i, j);
      r(i, j) = cosine * upper + sine * r(i + 1, j);
      r(i + 1, j) = cosine * r(i + 1, j) - sine * upper;
    }
  }
}

/// Moves the active coefficients along `direction`, by `most` or until one of them reaches zero.
/// That one is dropped, and true returned. An infinite `most` with no such coefficient moves
/// nothing.
template <class State>
bool advance(State& state, const Vector<Dd>& direction, double most, Dd& length) {
  Index blocking = -1;
  length = most;
  for (Index a = 0; a < direction.size(); ++a) {
    const Index j = state.active[a];
    if (direction[a].high * state.signs[j].high >= 0) continue;
    const Dd reach = -state.coef[j] / direction[a];
    if (reach.high < length.high) length = reach, blocking = a;
  }
  if (std::isinf(length.high)) return false;
  for (Index a = 0; a < direction.size(); ++a) state.coef[state.active[a]] += length * direction[a];
  if (blocking < 0) return false;
  state.coef[state.active[blocking]] = state.signs[state.active[blocking]] = 0.0;
  delete_column(state.factor, direction.size(), blocking);
  state.active.erase(state.active.begin() + blocking);
  return true;
}

}  // namespace

ActiveSet::ActiveSet(std::shared_ptr<const Gram> gram, const Objective& objective)
    : gram_(std::move(gram)), objective_(objective), from_raw_(gram_->from_unshifted()) {
  const Basis& basis = gram_->basis;
  if (objective.intercept) {  // which then follows from the rest
    for (Index j = 0; j < from_raw_.cols(); ++j) {
      Dd sum = 0.0;
      for (Sparse::InnerIterator entry(from_raw_, j); entry; ++entry) {
        if (entry.row() > 0) sum += entry.value() * gram_->sums(0, entry.row());
      }
      from_raw_.coeffRef(0, j) = -(sum / gram_->sums(0, 0));
    }
    from_raw_.makeCompressed();
  }
  sums_ = congruence(gram_->sums, from_raw_);
  const std::vector<int> exponents = basis.column_exponents();
  for (Index t = 1; t < gram_->terms(); ++t) {
    sums_(t, t) +=
        std::min(scaled(objective.l2, 2 * (exponents[t] + basis.weight_exponent)), 1e250);
  }
  noise_ = magnitudes(from_raw_, gram_->noise) + 2 * kUnit * column_norms(sums_);
  for (Index k = 0; k < basis.targets(); ++k) {
    states_.push_back({.signs = Vector<Dd>::Zero(basis.columns()),
                       .coef = -Vector<Dd>::Unit(basis.columns(), gram_->terms() + k)});
  }
}

/// Walks to the optimum over the active columns with their signs, dropping any that reach zero.
void ActiveSet::descend(State& state, Index target, const VectorXd& penalties) const {
  Dd length{};
  for (bool blocked = true; blocked;) {
    Vector<Dd> x = Vector<Dd>::NullaryExpr(std::ssize(state.active), [&](Index a) {
      const Index j = state.active[a];
      return sums_(j, target) - state.signs[j] * penalties[j];
    });
    forward_substitute(state.factor, x);
    back_substitute(state.factor, x);
    for (Index a = 0; a < x.size(); ++a) x[a] -= state.coef[state.active[a]];
    blocked = advance(state, x, 1, length);
  }
}

ActiveSet::Slope ActiveSet::slope_at(const State& state) const {
  const double spread = state.coef.cast<double>().cwiseProduct(noise_).norm();
  return {times(sums_, state.coef), 8 * spread * noise_};
}

ActiveSet::Remainder ActiveSet::project(const State& state, Index column) const {
  const Index size = std::ssize(state.active);
  Vector<Dd> r =
      Vector<Dd>::NullaryExpr(size, [&](Index a) { return sums_(state.active[a], column); });
  forward_substitute(state.factor, r);
  const Dd pivot = sums_(column, column) - dot(r.data(), r.data(), size);
  Vector<Dd> v = r;
  back_substitute(state.factor, v);
  double noise = square(noise_[column]);
  for (Index a = 0; a < size; ++a) noise += square(v[a].high * noise_[state.active[a]]);
  return {std::move(r), std::move(v), pivot.high > 8 * noise ? pivot : Dd(0.0)};
}

/// How far the fit might move, relative to the target, for the sake of columns whose gradients are
/// too noisy to compare with their penalties. Raw powers of a far-off variable can be such.
double ActiveSet::undecided_error(const State& state, const Slope& slope, Index target,
                                  const VectorXd& penalties, const Workers& workers) const {
  const auto& [gradient, doubt] = slope;
  const Index terms = gram_->terms();
  double worst = 0;
  bool lost = false;
  for (Index j = 1; j < terms && sums_(target, target).high > 0; ++j) {
    if (state.signs[j].high != 0 || pull(gradient[j]).high + doubt[j] <= penalties[j]) continue;
    const double pivot = project(state, j).pivot.high;
    lost = lost || pivot == 0;
    if (pivot > 0)
      worst = std::max(worst, doubt[j] / std::sqrt(pivot * sums_(target, target).high));
  }
  if (!lost) return worst;
  // A column that the active ones seem to span is harmless only if the shifted sums agree.
  const Index rank = root_of(gram_->sums.topLeftCorner(terms, terms), gram_->noise, workers).rows();
  const Index raw_rank = root_of(sums_.topLeftCorner(terms, terms), noise_, workers).rows();
  return raw_rank + (objective_.intercept ? 1 : 0) < rank ? 1 : worst;
}

/// A column that the active ones span cannot join them. But it can replace one: trading along the
/// dependence keeps the fit and lowers the penalty. Returns false if not even that is possible.
bool ActiveSet::admit(State& state, Index column, double sign) const {
  while (true) {
    const Index size = std::ssize(state.active);
    const auto [r, v, pivot] = project(state, column);
    if (pivot.high > 0) {
      if (state.factor.cols() == size) state.factor.conservativeResize(2 * size + 8, 2 * size + 8);
      state.factor.col(size).head(size) = r;
      state.factor(size, size) = square_root(pivot);
      state.active.push_back(column);
      state.signs[column] = sign;
      return true;
    }
    Dd length{};
    if (!advance(state, v * Dd(-sign), kInfinity, length)) return false;
    state.coef[column] += length * sign;
  }
}

/// Returns the largest violation of optimality that is left, relative to the target's norm.
double ActiveSet::optimise(State& state, Index target, const VectorXd& penalties,
                           const Workers& workers) const {
  const VectorXd norms = column_norms(sums_);
  const Index terms = gram_->terms();
  std::vector<bool> barred(terms);
  for (state.steps = 1;; ++state.steps) {
    workers.poll();
    descend(state, target, penalties);
    const auto [gradient, doubt] = slope_at(state);
    Index entering = -1;
    double steepest = 0;
    double violation = 0;
    for (Index j = 1; j < terms; ++j) {
      if (state.signs[j].high != 0 || !(norms[j] > 4 * noise_[j])) continue;
      const double excess = ((pull(gradient[j]) - penalties[j]).high - doubt[j]) / norms[j];
      violation = std::max(violation, excess);
      if (excess > steepest && !barred[j]) steepest = excess, entering = j;
    }
    if (entering < 0 || state.steps > 100 * terms)
      return violation > 0 ? violation / norms[target] : 0;
    barred[entering] = !admit(state, entering, gradient[entering].high < 0 ? 1 : -1);
  }
}

/// The residual, shrunk by s until no pull exceeds its penalty by more than the noise, is a point
/// of the dual problem. Its gap is ½(1 − s)²·‖r‖² + Σ (penalty·|c| + s·c·gradient).
double ActiveSet::duality_gap(const State& state, const Slope& slope,
                              const VectorXd& penalties) const {
  const auto& [gradient, doubt] = slope;
  double s = 1;
  for (Index j = 1; j < gram_->terms(); ++j) {
    const double sure = pull(gradient[j]).high - doubt[j];
    if (state.signs[j].high == 0 && sure > penalties[j]) s = std::min(s, penalties[j] / sure);
  }
  Dd gap = dot(gradient.data(), state.coef.data(), state.coef.size()) * (square(1 - s) / 2);
  for (const Index j : state.active) {
    gap += state.coef[j] * (state.signs[j] * penalties[j] + gradient[j] * s);
  }
  return std::abs(gap.high);
}

/// The relative error that the noise of the sums leaves in the last active coefficient and in those
/// that it leans on, taken in the order of the factor.
double ActiveSet::condition_error(const State& state) const {
  double worst = 0;
  for (Index a = 0; a < std::ssize(state.active); ++a) {
    worst = std::max(worst, square(noise_[state.active[a]] / state.factor(a, a).high));
  }
  return 10 * worst;
}

Solution ActiveSet::solve(double l1, const Workers& workers) {
  const Basis& basis = gram_->basis;
  const std::vector<int> exponents = basis.column_exponents();
  Matrix<Dd> raw(basis.columns(), basis.targets());
  double error = gram_->inherited_error;
  std::vector<double> gaps;
  for (Index k = 0; k < basis.targets(); ++k) {
    const Index target = gram_->terms() + k;
    const VectorXd penalties = VectorXd::NullaryExpr(gram_->terms(), [&](Index t) {
      return std::min(scaled(l1, exponents[t] + exponents[target] + 2 * basis.weight_exponent),
                      1e250);
    });
    error = std::max(error, optimise(states_[k], target, penalties, workers));
    error = std::max(error, condition_error(states_[k]));
    const Slope slope = slope_at(states_[k]);
    error = std::max(error, undecided_error(states_[k], slope, target, penalties, workers));
    raw.col(k) = states_[k].coef;
    gaps.push_back(scaled(duality_gap(states_[k], slope, penalties),
                          -2 * (exponents[target] + basis.weight_exponent)));
  }
  const Coordinates summed(basis, gram_->mixing, {}, {});
  const Matrix<Dd> fits = times(from_raw_, raw);
  if (objective_.intercept) raw.row(0) = times(summed.to_raw, fits).row(0);
  Solution solution = make_solution(gram_, summed, fits, raw);
  solution.digits = digits_of(error);
  solution.duality_gaps = std::move(gaps);
  for (const State& state : states_) solution.steps.push_back(state.steps);
  return solution;
}

}  // namespace gramfit
