#include "gramfit/solve/exact.h"

#include "gramfit/gram/passes.h"
#include "gramfit/solve/active_set.h"
#include "gramfit/solve/null_space.h"
#include "gramfit/solve/wide.h"

namespace gramfit {
namespace {

/// x ← x + W·Wᵀ·(q − A·x), with the residual in double-double. Each step gains the digits of W.
template <class Scalar>
Matrix<Dd> refined_solution(const System& system, const Matrix<Scalar>& w) {
  const Index unknowns = system.unknowns();
  const Index targets = system.gram.basis.targets();
  Matrix<Dd> fits = system.coordinates.with_targets(Matrix<Dd>::Zero(unknowns, targets));
  const int steps = !kIsDd<Scalar> && system.gram.precise ? 3 : 2;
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
  }
  return fits;
}

/// The sums err by E, with entries of about ε_i·ε_j. To first order the solution errs by A⁻¹·E·fit,
/// and with s² = Σ(ε_j·fit_j)² and K = max ε_j²·A⁻¹_jj:
///
///     a coefficient errs by s·√K times its standard error at σ = 1,
///     the residual sum by s², and the variances, relatively, by K.
///
/// A coefficient is judged against the larger of its size and its standard error.
template <class Scalar>
double estimated_error(const System& system, const Matrix<Scalar>& w, const Matrix<Dd>& fits,
                       const Matrix<Dd>& raw, const VectorXd& residual_norms) {
  const Gram& gram = system.gram;
  const Coordinates& coordinates = system.coordinates;
  const double l2 = coordinates.objective.l2;
  VectorXd variances = VectorXd::Zero(w.rows());
  for (Index c = 0; c < w.cols(); ++c) variances += w.col(c).template cast<double>().cwiseAbs2();
  const double distortion =
      variances.cwiseProduct(system.noise.head(w.rows()).cwiseAbs2()).maxCoeff();
  const VectorXd unit_errors = row_norms(coordinates.to_raw, w);
  const std::vector<int> exponents = l2 > 0 ? gram.basis.column_exponents() : std::vector<int>();
  const auto freedom = static_cast<double>(std::max<Index>(gram.rows - w.cols(), 1));

  double worst = distortion / 10 + gram.inherited_error;  // a digit less is promised of variances
  const VectorXd norms = gram.unmixed_norms();
  VectorXd parts(raw.rows());
  for (Index k = 0; k < fits.cols(); ++k) {
    const double s = fits.col(k).cast<double>().cwiseProduct(system.noise).norm();
    const int units = gram.basis.target(k).exponent + gram.basis.weight_exponent;
    double rss = square(scaled(residual_norms[k], units));
    // A fit through every row has no standard errors to get right, and nor has a penalised one.
    const double total = square(norms[gram.terms() + k]);
    const bool perfect = (gram.rows == w.cols() && l2 == 0) || rss + 8 * square(s) <= 1e-44 * total;
    if (perfect) rss = kUnitSquared * total;
    if (s > 0 && !perfect && (l2 == 0 || !gram.precise))
      worst = std::max(worst, square(s) / rss / 10);

    parts.setZero();
    for (Index j = 0; j < fits.rows(); ++j) {
      for (Sparse::InnerIterator entry(coordinates.to_raw, j); entry; ++entry) {
        parts[entry.row()] += std::abs(entry.value().high * fits(j, k).high);
      }
    }
    for (Index t = 0; t < gram.terms(); ++t) {
      const double error = s * std::sqrt(distortion) * unit_errors[t] + kUnitSquared * parts[t];
      double standard_error = std::sqrt(rss / freedom) * unit_errors[t];
      if (l2 > 0 &&
          t > 0) {  // the part of the variance that is due to the data and not the penalty
        const double held = scaled(unit_errors[t], exponents[t] + gram.basis.weight_exponent);
        standard_error *= std::sqrt(std::max(1 - l2 * square(held) - 1e-14, 0.0));
      }
      const double size = std::max(std::abs(raw(t, k).high), standard_error);
      if (size > 0) worst = std::max(worst, error / size);
    }
  }
  return worst;
}

template <class Scalar>
Solution finish(const std::shared_ptr<const Gram>& gram, const System& system,
                const Matrix<Scalar>& w, const Factor* singular) {
  const Coordinates& coordinates = system.coordinates;
  Matrix<Dd> fits = refined_solution(system, w);
  Matrix<Dd> raw = times(coordinates.to_raw, fits);
  Solution solution = make_solution(gram, coordinates, fits, raw);
  const double error =
      w.cols() > 0 ? estimated_error(system, w, fits, raw, solution.residual_norms) : 0;
  if (singular != nullptr) {
    std::vector<Index> undetermined = shorten(coordinates, *singular, fits, raw);
    solution = make_solution(gram, coordinates, fits, raw);
    solution.undetermined = std::move(undetermined);
  }
  solution.digits = digits_of(error);
  if (coordinates.objective.l2 == 0)
    solution.rank = w.cols() - (coordinates.objective.intercept ? 1 : 0);
  return solution;
}

/// Nothing, if the Gram is float64's and the system needs more.
std::optional<Solution> try_solve(const std::shared_ptr<const Gram>& gram,
                                  const Objective& objective, const Workers& workers) {
  System system(*gram, objective);
  if (const auto w = quick_factor(system, workers)) return finish(gram, system, *w, nullptr);
  if (!gram->precise) return std::nullopt;
  const Factor factor = careful_factor(system, workers);
  return finish(gram, system, factor.w, factor.null.cols() > 0 ? &factor : nullptr);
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
