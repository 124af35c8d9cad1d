#include "gramfit/solve/active_set.h"

#include <Eigen/Cholesky>
#include <utility>

#include "gramfit/solve/error.h"
#include "gramfit/solve/triangular.h"

namespace gramfit {
namespace {

/// Beyond this a penalty leaves its term no part in the fit. Products with it stay finite.
constexpr double kLargestPenalty = 1e250;

/// A pivot below this share of its column is too rough, in Real, for refinement to converge
/// quickly.
template <class Real>
constexpr double kLeastPivot = 1e6 * kRoundoff<Real>;

/// Cyclic coordinate descent, until the signs have settled or it proves slow. `gradient` is that of
/// the smooth part at `coef`.
VectorXd coordinate_descent(const MatrixXd& sums, const VectorXd& penalties, bool positive,
                            VectorXd coef, VectorXd gradient, double total) {
  constexpr int kMostSweeps = 30;
  constexpr double kSettled = 1e-9;  // of the target's sum of squares, gained by one move
  double largest = kInfinity;
  for (int sweep = 0; sweep < kMostSweeps && largest > kSettled * total; ++sweep) {
    largest = 0;
    for (Index j = 1; j < coef.size(); ++j) {
      const double pull = sums(j, j) * coef[j] - gradient[j];
      const double size = (positive ? pull : std::abs(pull)) - penalties[j];
      const double next = size > 0 && sums(j, j) > 0 ? std::copysign(size, pull) / sums(j, j) : 0;
      if (next == coef[j]) continue;
      const double move = next - std::exchange(coef[j], next);
      gradient += move * sums.col(j);
      largest = std::max(largest, square(move) * sums(j, j));
    }
  }
  return coef;
}

}  // namespace

template <class Scalar, class Real>
ActiveSet<Scalar, Real>::ActiveSet(std::shared_ptr<const Gram> gram, const Objective& objective)
    : gram_(std::move(gram)),
      objective_(objective),
      shifted_sums_(gram_->own_sums<Scalar>()),
      from_raw_(gram_->basis.from_raw<Scalar>()),
      to_raw_(gram_->basis.to_raw<Scalar>()),
      means_(VectorXd::Zero(gram_->sums.columns())) {
  const Basis& basis = gram_->basis;
  const Index terms = gram_->terms();
  const Matrix<Scalar>& products = shifted_sums_->products;
  const Scalar per_weight = Scalar(1.0) / products(0, 0);
  if (objective.intercept) {
    from_raw_ = build_sparse<Scalar>(from_raw_.rows(), from_raw_.cols(), [&](Index j, auto emit) {
      Scalar sum = 0.0;
      each_entry(from_raw_, j, [&](Index i, const Scalar& value) {
        if (i > 0) sum += value * products(0, i);
      });
      means_[j] = rounded(sum * per_weight + from_raw_.coeff(0, j));
      emit(0, -(sum * per_weight));
      each_entry(from_raw_, j, [&](Index i, const Scalar& value) {
        if (i > 0) emit(i, value);
      });
    });
  }
  // A term that is held at 0 becomes a column of zeros, which never enters.
  from_raw_.prune(
      [&](Index, Index j, const Scalar&) { return j >= terms || !basis.terms->held(j); });
  sums_ = shifted_sums_->transformed(from_raw_);
  plain_diagonal_ = sums_.products.diagonal();
  norms_ = sums_.norms();
  sums_.noise += kLeastNoise<Scalar> * norms_;
  if constexpr (std::is_same_v<Real, double>) {
    rounded_sums_ = sums_.products.leftCols(terms).template cast<double>();
  }
  add_ridge();
  for (Index k = 0; k < basis.targets(); ++k) {
    update_gradient(states_.emplace_back(State{.target = terms + k,
                                               .signs = VectorXd::Zero(terms),
                                               .coef = Matrix<Scalar>::Zero(terms, 1)}));
  }
}

/// Rounding the diagonal moves the penalty by a part in 10³², and so adds nothing to the noise.
template <class Scalar, class Real>
void ActiveSet<Scalar, Real>::add_ridge() {
  const Basis& basis = gram_->basis;
  const std::vector<int> exponents = basis.column_exponents();
  ridge_ = VectorXd::NullaryExpr(sums_.terms(), [&](Index t) {
    return std::min(scaled(objective_.l2, 2 * (exponents[t] + basis.weight_exponent)),
                    kLargestPenalty);
  });
  for (Index t = 1; t < sums_.terms(); ++t) {
    sums_.products(t, t) = plain_diagonal_[t] + ridge_[t];
    if constexpr (std::is_same_v<Real, double>) rounded_sums_(t, t) = rounded(sums_.diagonal(t));
  }
}

template <class Scalar, class Real>
void ActiveSet<Scalar, Real>::set_l2(double l2) {
  if (std::exchange(objective_.l2, l2) == l2) return;
  add_ridge();
  for (State& state : states_) restart(state, state.coef.template cast<double>());
}

template <class Scalar, class Real>
void ActiveSet<Scalar, Real>::start_from(const MatrixXd& params) {
  const std::vector<int> exponents = gram_->basis.column_exponents();
  for (Index k = 0; State& state : states_) {
    restart(state, VectorXd::NullaryExpr(params.rows(), [&](Index t) {
              return scaled(params(t, k), exponents[state.target] - exponents[t]);
            }));
    ++k;
  }
}

template <class Scalar, class Real>
double ActiveSet<Scalar, Real>::excess(const State& state, Index j) const {
  const Scalar& gradient = state.gradient(j, 0);
  const bool down = objective_.positive || rounded(gradient) < 0;
  return rounded((down ? -gradient : gradient) - state.penalties[j]);
}

template <class Scalar, class Real>
void ActiveSet<Scalar, Real>::update_gradient(State& state) const {
  state.gradient = state.rough ? times<double>(rounded_sums_, state.coef.template cast<double>())
                                     .template cast<Scalar>()
                                     .eval()
                               : times(sums_.products, state.coef);
  state.gradient -= sums_.products.col(state.target);
}

/// s, as in the error model.
template <class Scalar, class Real>
double ActiveSet<Scalar, Real>::fit_noise(const State& state) const {
  return std::sqrt(combined_square(state.coef.col(0), sums_.noise) +
                   square(sums_.noise[state.target]));
}

template <class Scalar, class Real>
auto ActiveSet<Scalar, Real>::project(const State& state, Index column) const -> Remainder {
  const Index size = std::ssize(state.active);
  Vector<Real> r = sums_.products(state.active, column).template cast<Real>();
  forward_substitute(state.factor, r);
  const Real pivot = static_cast<Real>(sums_.diagonal(column)) - dot(r.data(), r.data(), size);
  Vector<Real> v = r;
  back_substitute(state.factor, v);
  const auto noise = [&](Index j) {
    return kSignificance * square(sums_.noise[j]) + kLeastPivot<Real> * rounded(sums_.diagonal(j));
  };
  double least = noise(column);
  for (Index a = 0; a < size; ++a) least += square(rounded(v[a])) * noise(state.active[a]);
  return {std::move(r), std::move(v), rounded(pivot) > least ? pivot : Real(0.0)};
}

template <class Scalar, class Real>
void ActiveSet<Scalar, Real>::append(State& state, Index column, double sign,
                                     const Remainder& remainder) const {
  const Index size = std::ssize(state.active);
  if (state.factor.cols() == size) {
    const Index capacity = std::min(2 * size + 8, sums_.terms());
    state.factor.conservativeResize(capacity, capacity);
  }
  state.factor.col(size).head(size) = remainder.r;
  state.factor(size, size) = square_root(remainder.pivot);
  state.active.push_back(column);
  state.signs[column] = sign;
}

/// Makes active those nonzero coefficients whose columns are independent.
template <class Scalar, class Real>
void ActiveSet<Scalar, Real>::restart(State& state, const VectorXd& coef) const {
  std::vector<Index> wanted;
  for (Index j = 1; j < coef.size(); ++j) {
    if (coef[j] != 0 && std::isfinite(coef[j])) wanted.push_back(j);
  }
  state.active.clear();
  state.signs.setZero();
  if constexpr (std::is_same_v<Real, double>) {
    const Eigen::LLT<MatrixXd, Eigen::Upper> whole(rounded_sums_(wanted, wanted));
    const ArrayXd shares =
        whole.matrixLLT().diagonal().cwiseAbs2().cwiseQuotient(rounded_sums_.diagonal()(wanted));
    if (whole.info() == Eigen::Success && (shares > std::sqrt(kLeastPivot<Real>)).all()) {
      state.factor = whole.matrixLLT();
      state.active = std::exchange(wanted, {});
    }
  }
  for (const Index j : wanted) {
    if (const Remainder remainder = project(state, j); !is_zero(remainder.pivot)) {
      append(state, j, 0, remainder);
    }
  }
  state.coef.setZero();
  for (const Index j : state.active)
    state.coef(j, 0) = coef[j], state.signs[j] = coef[j] > 0 ? 1 : -1;
  update_gradient(state);
}

/// Moves the active coefficients along `direction`, by `most` or until one of them reaches zero.
/// That one is dropped, and true returned. An infinite `most` with no such coefficient moves
/// nothing.
template <class Scalar, class Real>
bool ActiveSet<Scalar, Real>::advance(State& state, const Vector<Real>& direction, double most,
                                      Scalar& length) const {
  Index blocking = -1;
  for (Index a = 0; a < direction.size(); ++a) {
    const Index j = state.active[a];
    const double fall = -state.signs[j] * rounded(direction[a]);
    const double reach = std::abs(rounded(state.coef(j, 0))) / fall;
    if (fall > 0 && reach <= most) most = reach, blocking = a;
  }
  if (std::isinf(most)) return false;
  const Index leaving = blocking >= 0 ? state.active[blocking] : 0;
  length = blocking >= 0 ? -state.coef(leaving, 0) / Scalar(direction[blocking]) : Scalar(most);
  for (Index a = 0; a < direction.size(); ++a) {
    state.coef(state.active[a], 0) += length * Scalar(direction[a]);
  }
  if (blocking < 0) return false;
  state.coef(leaving, 0) = state.signs[leaving] = 0.0;
  delete_column(state.factor, direction.size(), blocking);
  state.active.erase(state.active.begin() + blocking);
  return true;
}

/// Walks to the optimum over the active columns with their signs, dropping any that reach zero. The
/// steps are Newton's, so further ones refine what a rough factor left.
template <class Scalar, class Real>
void ActiveSet<Scalar, Real>::descend(State& state) const {
  constexpr int kMostRefinements = 6;  // of at least five digits each
  Scalar length{};
  for (int refinements = 0;;) {
    Vector<Real> step = Vector<Real>::NullaryExpr(std::ssize(state.active), [&](Index a) {
      const Index j = state.active[a];
      return static_cast<Real>(-(state.gradient(j, 0) + state.signs[j] * state.penalties[j]));
    });
    forward_substitute(state.factor, step);
    back_substitute(state.factor, step);
    state.last_step = step.template cast<double>().cwiseAbs();
    const ArrayXd sizes = state.coef(state.active, 0).template cast<double>().cwiseAbs();
    constexpr double kSmall = std::is_same_v<Real, double> ? 1e-17 : 1e6 * kRoundoff<Real>;
    if ((state.last_step.array() <= kSmall * sizes).all() ||
        refinements == (std::is_same_v<Real, double> ? kMostRefinements : 2)) {
      return;
    }
    refinements = advance(state, step, 1, length) ? 0 : refinements + 1;
    update_gradient(state);
    if (state.rough && refinements > 0) return;
  }
}

/// A column that the active ones span cannot join them. But it can replace one: trading along the
/// dependence keeps the fit and lowers the penalty. Returns false if not even that is possible.
template <class Scalar, class Real>
bool ActiveSet<Scalar, Real>::admit(State& state, Index column) const {
  const double sign = rounded(state.gradient(column, 0)) < 0 ? 1 : -1;
  for (Scalar length{};;) {
    const Remainder remainder = project(state, column);
    const bool independent = !is_zero(remainder.pivot);
    if (independent) append(state, column, sign, remainder);
    if (independent || !advance(state, remainder.v * Real(-sign), kInfinity, length)) {
      if (!independent) state.coef(column, 0) = 0.0;
      if (!is_zero(length)) update_gradient(state);
      return independent;
    }
    state.coef(column, 0) += length * sign;
  }
}

/// Returns whether it reached the optimum.
template <class Scalar, class Real>
bool ActiveSet<Scalar, Real>::optimise(State& state, const Workers& workers) const {
  constexpr Index kFewEntering = 8;  // which one step each admits sooner than a first guess does
  const Index terms = sums_.terms();
  state.steps = 1;
  if constexpr (std::is_same_v<Real, double>) {
    Index entering = 0;
    for (Index j = 1; j < terms; ++j) entering += state.signs[j] == 0 && excess(state, j) > 0;
    state.rough = entering > 0;
    if (entering > kFewEntering) {
      restart(state, coordinate_descent(rounded_sums_, state.penalties, objective_.positive,
                                        state.coef.template cast<double>(),
                                        state.gradient.template cast<double>(),
                                        square(norms_[state.target])));
      state.steps += std::ssize(state.active);  // one for each column that the guess admits
    }
  }
  constexpr double kRoughSlope = 1e-9;  // of the target: less is left to the precise gradients
  // Each column enters a few times at most. A run far beyond that is circling on rounding errors.
  const Index most_steps = 20 * (terms + 5);
  std::vector<bool> barred(terms);
  for (;; ++state.steps) {
    workers.poll();
    descend(state);
    const double doubt = kSignificance * fit_noise(state);
    const double unsettled = state.rough ? kRoughSlope * norms_[state.target]
                                         : state.last_step.dot(norms_(state.active));
    Index entering = -1;
    double steepest = 0;
    double violation = 0;
    for (Index j = 1; j < terms; ++j) {
      if (state.signs[j] != 0 || norms_[j] == 0) continue;
      const double slope = (excess(state, j) - doubt * sums_.noise[j]) / norms_[j] - 2 * unsettled;
      violation = std::max(violation, slope);
      if (slope > steepest && !barred[j]) steepest = slope, entering = j;
    }
    if (state.rough && (entering < 0 || 2 * state.steps > most_steps)) {
      state.rough = false;
      barred.assign(terms, false);
      update_gradient(state);
      continue;
    }
    if (entering < 0 || state.steps > most_steps) return violation == 0;
    barred[entering] = !admit(state, entering);
  }
}

template <class Scalar, class Real>
double ActiveSet<Scalar, Real>::estimated_error(const State& state, double rss) const {
  // R⁻¹ times a vector of random signs has entries of about the unit errors.
  constexpr Index kProbes = 4;
  const Index size = std::ssize(state.active);
  ArrayXd variances = ArrayXd::Zero(size);
  double intercept_variance = 0;
  for (Index probe = 0; probe < kProbes; ++probe) {
    Vector<Real> z = Vector<Real>::NullaryExpr(
        size, [&](Index a) { return 4.0 / 3 * generic_factor(a * kProbes + probe); });
    back_substitute(state.factor, z);
    variances += z.template cast<double>().array().square() / kProbes;
    intercept_variance += square(z.template cast<double>().dot(means_(state.active))) / kProbes;
  }
  const ArrayXd unit_errors = variances.sqrt();
  const ErrorModel<double> model{
      size > 0 ? (variances * sums_.noise(state.active).array().square()).maxCoeff() : 0,
      square(fit_noise(state)), rss, square(norms_[state.target]),
      static_cast<double>(gram_->rows - size - Index{objective_.intercept})};
  const double negligible = kIsBig<Scalar> ? kNegligible * norms_[state.target] : 0;
  const double sigma = std::max(model.sigma(), negligible);
  double worst = model.overall_error();
  if (model.noise > square(negligible)) worst = larger(worst, model.rss_error());

  const ArrayXd held = ridge_(state.active).array() * variances;
  const double all_held = held.sum();
  double intercept = means_[state.target];
  double intercept_error = model.error(std::sqrt(intercept_variance));
  for (Index a = 0; a < size; ++a) {
    const Index j = state.active[a];
    const double coef = rounded(state.coef(j, 0));
    const double excused = data_error(unit_errors[a], 2 * held[a], 2 * all_held,
                                      std::sqrt(rounded(sums_.diagonal(j))));
    const double nothing = negligible * norms_[j] / rounded(sums_.diagonal(j));
    const double scale = std::max({std::abs(coef), sigma * excused, nothing});
    worst = larger(worst, (model.error(unit_errors[a]) + state.last_step[a]) / scale);
    intercept -= means_[j] * coef;
    intercept_error += std::abs(means_[j]) * state.last_step[a];
  }
  if (objective_.intercept && intercept_error > 0) {
    const double unit_error = std::sqrt(intercept_variance * std::max(1 - 2 * all_held, 0.0) +
                                        1 / gram_->sums.products(0, 0).high);
    worst = larger(worst, intercept_error / std::max(std::abs(intercept), sigma * unit_error));
  }

  // A column whose gradient is too near its penalty to compare might belong in the fit after all.
  constexpr double kTie = 1e-9;  // of the penalty: the optimum is then not unique, and any will do
  const double spread = kSignificance * std::sqrt(model.noise);
  const double unsettled = 2 * state.last_step.dot(norms_(state.active));
  for (Index j = 1; j < sums_.terms(); ++j) {
    const double doubt =
        spread * sums_.noise[j] + norms_[j] * (spread * std::sqrt(model.distortion) + unsettled);
    if (state.signs[j] != 0 || doubt == 0 || excess(state, j) + doubt <= 0) continue;
    if (const double pivot = rounded(project(state, j).pivot); pivot > 0) {
      worst = larger(worst, doubt / (std::min(std::sqrt(pivot), norms_[j]) * sigma));
    } else if (doubt > std::max(kTie * state.penalties[j], negligible * norms_[j])) {
      return 1;
    }
  }
  return worst;
}

/// The residual, shrunk by s until no pull exceeds its penalty by more than the noise, is a point
/// of the dual problem. Its gap is ½(1 − s)²·‖r‖² + Σ (penalty·|c| + s·c·gradient).
template <class Scalar, class Real>
double ActiveSet<Scalar, Real>::duality_gap(const State& state, double objective) const {
  const double doubt = kSignificance * fit_noise(state);
  double s = 1;
  for (Index j = 1; j < sums_.terms(); ++j) {
    const double beyond = excess(state, j) - doubt * sums_.noise[j];
    if (state.signs[j] == 0 && beyond > 0)
      s = std::min(s, state.penalties[j] / (state.penalties[j] + beyond));
  }
  Scalar gap = objective * square(1 - s) / 2;
  for (const Index j : state.active) {
    gap += state.coef(j, 0) * (state.gradient(j, 0) * s + state.signs[j] * state.penalties[j]);
  }
  return std::abs(rounded(gap));
}

template <class Scalar, class Real>
Solution ActiveSet<Scalar, Real>::solve(double l1, const Workers& workers) {
  const Basis& basis = gram_->basis;
  const Index terms = sums_.terms();
  const std::vector<int> exponents = basis.column_exponents();
  Raw<Scalar> raw(Matrix<Scalar>(terms, basis.targets()));
  Vector<Scalar> rss(basis.targets());
  VectorXd errors(basis.targets());
  std::vector<double> gaps(basis.targets());
  const auto cycles = 20 * static_cast<double>(sums_.products.rows() * terms * basis.targets());
  share(workers.for_cycles(cycles), basis.targets(), [&](Tasks& tasks) {
    while (tasks.next()) {
      const Index k = tasks.index();
      State& state = states_[k];
      state.penalties = VectorXd::NullaryExpr(terms, [&](Index t) {
        return std::min(scaled(l1, exponents[t] + basis.target_exponent(k) + basis.weight_exponent),
                        kLargestPenalty);
      });
      const bool optimal = optimise(state, tasks.own_thread());
      raw.col(k) = state.coef;
      Scalar objective = sums_.squares[k];
      Scalar penalty = 0.0;
      for (const Index j : state.active) {
        objective += raw(j, k) * (state.gradient(j, 0) - sums_.products(j, state.target));
        penalty += raw(j, k) * raw(j, k) * ridge_[j];
      }
      rss[k] = objective - penalty;
      errors[k] = optimal ? estimated_error(state, std::max(rounded(rss[k]), 0.0)) : 1;
      gaps[k] = scaled(duality_gap(state, rounded(objective)), -2 * basis.target_exponent(k));
    }
  });
  Shifted<Scalar> shifted(map_coefficients(from_raw_, raw));
  if (objective_.intercept) raw.row(0) = map_coefficients(to_raw_, shifted).row(0);
  Solution solution(basis, std::move(shifted), raw, shifted_sums_->norms());
  for (Index t = 1; t < terms; ++t) {
    if (ridge_[t] < kLargestPenalty) continue;
    // The coefficient is then the term's pull over its penalty, so the true one can be put back.
    const int exponent = std::ilogb(objective_.l2);
    for (Index k = 0; k < raw.cols(); ++k) {
      const double pull = rounded(raw(t, k)) * kLargestPenalty;
      solution.params(t, k) =
          scaled(pull / scaled(objective_.l2, -exponent),
                 -exponent - exponents[t] - basis.target_exponent(k) - basis.weight_exponent);
    }
  }
  solution.gram = gram_;
  solution.rows = gram_->rows;
  solution.residual_norms = norms_in_user_units(basis, rss);
  solution.digits = digits_of(errors.maxCoeff<Eigen::PropagateNaN>() + gram_->inherited_error);
  solution.duality_gaps = std::move(gaps);
  for (const State& state : states_) solution.steps.push_back(state.steps);
  return solution;
}

template class ActiveSet<Dd, double>;
template class ActiveSet<Dd, Dd>;
template class ActiveSet<Big, Big>;

}  // namespace gramfit
