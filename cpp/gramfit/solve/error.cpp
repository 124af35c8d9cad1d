#include "gramfit/solve/error.h"

#include <utility>

namespace gramfit {
namespace {

/// What each coefficient's error is judged against, beside its size, at σ = 1.
template <class Scalar>
VectorXd excused_errors(const System<Scalar>& system, const Answer<Scalar>& answer,
                        const VectorXd& raw_norms) {
  VectorXd errors = answer.unit_errors;
  if (system.penalised()) {
    const Basis& basis = system.gram().basis;
    const Objective& objective = system.coordinates.objective;
    const std::vector<int> exponents = basis.column_exponents();
    const VectorXd held = VectorXd::NullaryExpr(errors.size(), [&](Index t) {
      const double root = std::sqrt(objective.l2) * errors[t];
      return t > 0 || objective.penalize_intercept
                 ? square(scaled(root, exponents[t] + basis.weight_exponent))
                 : 0;
    });
    const double all_held = held.sum();
    for (Index t = 0; t < errors.size(); ++t) {
      errors[t] = data_error(errors[t], held[t], all_held, raw_norms[t]);
    }
  }
  for (const Index t : answer.undetermined) errors[t] = 0;
  return errors;
}

/// Bounds on the norms of the raw columns. An intercept takes up their means, but not its own.
VectorXd raw_column_norms(const Basis& basis, VectorXd norms, bool centred) {
  const double root_weight = std::exchange(norms[0], centred ? 0 : norms[0]);
  VectorXd raw_norms = magnitudes(basis.from_raw<Dd>(), norms);
  raw_norms[0] = root_weight;
  return raw_norms;
}

}  // namespace

template <class Scalar>
VectorXd coefficient_errors(const System<Scalar>& system, const Answer<Scalar>& answer, Index k) {
  VectorXd errors = row_magnitudes(system.coordinates.to_raw, answer.x.col(k).data(),
                                   answer.x.rows(), answer.raw.rows());
  const ErrorModel<double> model{answer.distortion, answer.noise[k]};
  errors = 4 * kRoundoff<Scalar> * errors + model.error(1) * answer.unit_errors;
  if (answer.measured.size() > 0) errors += answer.measured.col(k);
  return errors;
}

template <class Scalar>
double settle_errors(const System<Scalar>& system, const VectorXd& norms, Answer<Scalar>& answer) {
  const Gram& gram = system.gram();
  const Objective& objective = system.coordinates.objective;
  const Index terms = gram.terms();
  if (system.dwarfed() && !kIsBig<Scalar>) return 1;
  const VectorXd raw_norms =
      system.penalised() || kIsBig<Scalar>
          ? raw_column_norms(gram.basis, norms,
                             objective.intercept && !objective.penalize_intercept)
          : VectorXd();
  const VectorXd excused = excused_errors(system, answer, raw_norms);
  const bool interpolates = gram.rows == answer.rank && !system.penalised();

  double worst = 0;
  for (Index k = 0; k < answer.x.cols(); ++k) {
    const double noise = answer.noise[k];
    const double total = square(norms[terms + k]);
    const bool perfect = kIsBig<Scalar> && rounded(answer.rss[k]) <= kSignificance * noise &&
                         noise <= square(kNegligible) * total;
    const bool proven = !answer.proven.empty() && answer.proven[k];
    if (perfect || proven || interpolates) answer.rss[k] = 0.0;
    const ErrorModel<double> model{answer.distortion, noise, std::max(rounded(answer.rss[k]), 0.0),
                                   total, static_cast<double>(gram.rows - answer.rank)};
    worst = larger(worst, model.overall_error());
    if (proven) continue;
    if (!perfect && !interpolates) worst = larger(worst, model.rss_error());

    const VectorXd errors = coefficient_errors(system, answer, k);
    const double sigma = model.sigma();
    // A penalty leaves residuals even where there is no σ.
    const double residual = std::max(sigma, std::sqrt(model.rss / static_cast<double>(gram.rows)));
    for (Index t = 0; t < terms; ++t) {
      const double error = errors[t];
      const double size = std::abs(rounded(answer.raw(t, k)));
      double scale = std::max(size, sigma * excused[t]);
      if constexpr (kIsBig<Scalar>) {
        const double negligible = kNegligible * std::sqrt(total) / raw_norms[t];
        const bool is_noise = size <= std::min(kSignificance * error, negligible);
        if (is_noise && !system.dwarfed()) answer.raw(t, k) = 0.0;
        scale = std::max(scale, negligible);
      }
      if (scale == 0) continue;
      if (!(error <= worst * scale)) worst = larger(worst, error / scale);
      if (gram.log_weights != 0 && worst < kWantedError) {
        // Root weights are rounded to float64, which no further pass would mend. That shows only in
        // a coefficient far below the standard error that it would have by itself.
        worst = larger(
            worst, std::min(4 * kUnit * residual * answer.unit_errors[t] / scale, kWantedError));
      }
      if (std::isnan(worst)) return 1;
    }
  }
  return worst + gram.inherited_error;
}

template VectorXd coefficient_errors(const System<Dd>&, const Answer<Dd>&, Index);
template double settle_errors(const System<Dd>&, const VectorXd&, Answer<Dd>&);
template double settle_errors(const System<Big>&, const VectorXd&, Answer<Big>&);

}  // namespace gramfit
