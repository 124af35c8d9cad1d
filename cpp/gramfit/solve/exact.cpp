#include "gramfit/solve/exact.h"

#include "gramfit/gram/passes.h"
#include "gramfit/solve/active_set.h"
#include "gramfit/solve/error.h"
#include "gramfit/solve/null_space.h"
#include "gramfit/solve/wide.h"

namespace gramfit {
namespace {

/// x ← x + W·Wᵀ·(q − A·x), with the residual in double-double. Each step gains the digits of W.
template <class Scalar>
Answer refined_solution(const System& system, const Matrix<Scalar>& w) {
  const Index unknowns = system.unknowns();
  const Index targets = system.gram.basis.targets();
  Matrix<Dd> fits = system.coordinates.with_targets(Matrix<Dd>::Zero(unknowns, targets));
  const int steps = system.gram.precise ? 3 : 2;
  Matrix<Dd> last_step(kIsDd<Scalar> ? unknowns : 0, targets);
  Vector<Dd> gradient(unknowns);
  Vector<Scalar> residual(unknowns);
  Vector<Scalar> correction(unknowns);
  for (Index k = 0; k < targets; ++k) {
    for (int step = 0; step < steps; ++step) {
      gradient.setZero();
      for (Index j = 0; j < fits.rows(); ++j) {
        if (fits(j, k).high == 0) continue;
        add_multiple(gradient.data(), fits(j, k), system.sums().col(j).data(), unknowns);
      }
      residual = -gradient.cast<Scalar>();
      correction.setZero();
      for (Index c = 0; c < w.cols(); ++c) {
        const Scalar* column = w.col(c).data();
        add_multiple(correction.data(), dot(column, residual.data(), unknowns), column, unknowns);
      }
      for (Index j = 0; j < unknowns; ++j) fits(j, k) = fits(j, k) + correction[j];
    }
    if constexpr (kIsDd<Scalar>) last_step.col(k) = correction;
  }
  VectorXd variances = VectorXd::Zero(unknowns);
  for (Index c = 0; c < w.cols(); ++c) variances += w.col(c).template cast<double>().cwiseAbs2();
  const Sparse& to_raw = system.coordinates.to_raw;
  Matrix<Dd> raw = times(to_raw, fits);
  return {.rank = w.cols(),
          .variances = std::move(variances),
          .unit_errors = row_norms(to_raw, w),
          .fits = std::move(fits),
          .raw = std::move(raw),
          .last_step = std::move(last_step)};
}

/// Ridge has no part along an exact dependence, but only the penalty holds it there against the
/// noise of the sums. That fails where a raw column dwarfs the penalty.
bool may_drift(const Gram& gram, const Objective& objective) {
  if (!gram.precise || objective.penalize_intercept) return false;
  const VectorXd norms = magnitudes(gram.from_unshifted(), column_norms(gram.sums));
  const std::vector<int> exponents = gram.basis.column_exponents();
  for (Index t = 1; t < gram.terms(); ++t) {
    const double root = scaled(std::sqrt(objective.l2), exponents[t] + gram.basis.weight_exponent);
    if (norms[t] > 1e8 * root) return true;
  }
  return false;
}

/// `factor` is the careful one, or null after the quick one.
Solution finish(const std::shared_ptr<const Gram>& gram, const System& system, Answer answer,
                Factor* factor, const Workers& workers) {
  const Coordinates& coordinates = system.coordinates;
  const Objective& objective = coordinates.objective;
  Solution solution = make_solution(gram, coordinates, answer.fits, answer.raw);
  answer.residual_norms = solution.residual_norms;
  const double error = estimated_error(system, answer);
  const auto move_to_shortest = [&](const Coordinates& in, const Factor& singular,
                                    Matrix<Dd> fits) {
    std::vector<Index> involved = shorten(in, singular, fits, answer.raw);
    if (!involved.empty()) solution = make_solution(gram, in, fits, answer.raw);
    return involved;
  };
  if (objective.l2 == 0) {
    if (factor != nullptr && factor->null.cols() > 0) {
      sharpen_exact(*factor, system, answer.fits);
      solution.undetermined = move_to_shortest(coordinates, *factor, answer.fits);
    }
    solution.rank = answer.rank - (objective.intercept ? 1 : 0);
  } else if ((factor != nullptr || gram->mixing) && may_drift(*gram, objective)) {
    System plain(*gram, {.intercept = objective.intercept});
    const Matrix<Dd> fits = plain.coordinates.from_gram(coordinates.in_gram(answer.fits));
    Factor singular = careful_factor(plain, workers);
    const std::vector<Index> exact = sharpen_exact(singular, plain, fits);
    move_to_shortest(
        plain.coordinates,
        {singular.w, singular.null(Eigen::indexing::all, exact), singular.slack(exact)}, fits);
  }
  solution.digits = digits_of(error);
  return solution;
}

/// Nothing, if the Gram is float64's and the system needs more.
// NOLINTNEXTLINE(misc-no-recursion): one level, without the penalty
std::optional<Solution> try_solve(const std::shared_ptr<const Gram>& gram,
                                  const Objective& objective, const Workers& workers) {
  System system(*gram, objective);
  if (const auto w = quick_factor(system, workers))
    return finish(gram, system, refined_solution(system, *w), nullptr, workers);
  if (!gram->precise) return std::nullopt;
  Factor factor = careful_factor(system, workers);
  if (objective.l2 > 0 && factor.null.cols() > 0) {
    // The penalty is lost in the noise. If it is negligible too, the least norm is its limit.
    Solution limit = try_solve(gram, {.intercept = objective.intercept}, workers).value();
    const double penalty =
        std::sqrt(objective.l2) * limit.params.bottomRows(gram->terms() - 1).stableNorm();
    if (!(penalty <= 1e-8 * gram->target_norms(true).minCoeff())) limit.digits = 0;
    return limit;
  }
  return finish(gram, system, refined_solution(system, factor.w), &factor, workers);
}

}  // namespace

Solution solve(const std::shared_ptr<const Gram>& gram, const Objective& objective,
               const Workers& workers) {
  require_rows(gram->rows);
  if (objective.l1 > 0 || objective.positive)
    return ActiveSet(gram, objective).solve(objective.l1, workers);
  return try_solve(gram, objective, workers).value();
}

Solution least_squares(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                       const Objective& objective, const Workers& workers) {
  if (objective.l1 > 0 || objective.positive) {
    return solve(std::make_shared<Gram>(faithful_gram(table, rows, terms, workers)), objective,
                 workers);
  }
  if (is_wide(rows.count, terms->size())) return solve_wide(table, rows, terms, objective, workers);
  Passes passes(table, rows, terms, workers);
  require_rows(passes.gram->rows);
  while (true) {
    std::optional<Solution> solution = try_solve(passes.gram, objective, workers);
    const bool enough = solution && solution->digits >= kWantedDigits;
    if (enough || !passes.refine()) return std::move(solution.value());
  }
}

}  // namespace gramfit
