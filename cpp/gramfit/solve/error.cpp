#include "gramfit/solve/error.h"

#include "gramfit/solve/solution.h"

namespace gramfit {
namespace {

/// A share of the standard error below this is rounding, and may in truth be far smaller.
constexpr double kLeastShare = 1e-6;

/// What is left in each unshifted coefficient of rounding in the map from the working ones.
VectorXd unshifting_errors(const Sparse& to_raw, const Eigen::Ref<const Vector<Dd>>& fit) {
  VectorXd errors = VectorXd::Zero(to_raw.rows());
  for (Index j = 0; j < fit.size(); ++j) {
    for (Sparse::InnerIterator entry(to_raw, j); entry; ++entry) {
      errors[entry.row()] += kUnitSquared * std::abs(entry.value().high * fit[j].high);
    }
  }
  return errors;
}

/// Under a penalty, the part of each coefficient's standard error that is due to the data.
VectorXd data_shares(const System& system, const VectorXd& unit_errors) {
  const Basis& basis = system.gram.basis;
  const std::vector<int> exponents = basis.column_exponents();
  // This is an upper bound, and a loose one with few rows: too loose to spare those a precise pass.
  if (!system.gram.precise && system.gram.rows < 4 * system.unknowns())
    return VectorXd::Zero(system.gram.terms());
  return VectorXd::NullaryExpr(system.gram.terms(), [&](Index t) {
    const double held = t > 0 ? scaled(unit_errors[t], exponents[t] + basis.weight_exponent) : 0;
    return std::sqrt(std::max(1 - system.coordinates.objective.l2 * square(held), kUnit));
  });
}

/// The bound says little of a coefficient that a penalty holds far below its prior size, so there
/// the noise that the refinement met is the witness. A term that is zero in every row has nothing
/// to get right.
double held_error(const System& system, const Answer& answer, Index k, const VectorXd& errors,
                  const VectorXd& floors) {
  const Gram& gram = system.gram;
  const Matrix<Dd> steps = times(system.coordinates.to_raw, Matrix<Dd>(answer.last_step.col(k)));
  const Sparse from_raw = gram.from_unshifted();
  const VectorXd raw_norms = column_norms(congruence(gram.sums, from_raw));
  const VectorXd raw_noise = magnitudes(from_raw, gram.noise);
  double worst = 0;
  for (Index t = 0; t < gram.terms(); ++t) {
    const double size = std::max(std::abs(answer.raw(t, k).high), floors[t]);
    if (size > 0 && raw_norms[t] > 4 * raw_noise[t])
      worst = std::max(worst, (10 * std::abs(steps(t, 0).high) + errors[t]) / size);
  }
  return worst;
}

}  // namespace

double estimated_error(const System& system, const Answer& answer) {
  if (answer.rank == 0) return 0;
  const Gram& gram = system.gram;
  const bool penalised = system.coordinates.objective.l2 > 0;
  const double distortion =
      answer.variances.cwiseProduct(system.noise.head(system.unknowns()).cwiseAbs2()).maxCoeff();
  const auto freedom = static_cast<double>(std::max<Index>(gram.rows - answer.rank, 1));
  const VectorXd norms = gram.unmixed_norms();
  const VectorXd shares = penalised ? data_shares(system, answer.unit_errors) : VectorXd();

  double worst = distortion / 10 + gram.inherited_error;  // a digit less is promised of variances
  double unfloored = 0;
  for (Index k = 0; k < answer.fits.cols(); ++k) {
    const double s = answer.fits.col(k).cast<double>().cwiseProduct(system.noise).norm();
    const int units = gram.basis.target(k).exponent + gram.basis.weight_exponent;
    const double total = square(norms[gram.terms() + k]);
    double rss = square(scaled(answer.residual_norms[k], units));
    // A fit through every row has no standard errors to get right, and nor has a penalised one.
    if ((gram.rows == answer.rank && !penalised) || rss + 8 * square(s) <= 1e-44 * total) {
      rss = kUnitSquared * total;
    } else if (s > 0 && !(penalised && gram.precise)) {
      worst = std::max(worst, square(s) / rss / 10);
    }

    const VectorXd unshifting = unshifting_errors(system.coordinates.to_raw, answer.fits.col(k));
    for (Index t = 0; t < gram.terms(); ++t) {
      const double error = s * std::sqrt(distortion) * answer.unit_errors[t] + unshifting[t];
      const double standard_error =
          std::sqrt(rss / freedom) * answer.unit_errors[t] * (penalised ? shares[t] : 1);
      const double size = std::max(std::abs(answer.raw(t, k).high), standard_error);
      if (size > 0) worst = std::max(worst, error / size);
      if (penalised && shares[t] <= kLeastShare)
        unfloored = std::max(unfloored, error / std::abs(answer.raw(t, k).high));
    }
    if (penalised && answer.last_step.size() > 0) {
      const VectorXd known = (shares.array() > kLeastShare).select(shares, 0.0);
      const VectorXd floors =
          std::sqrt(rss / freedom) * known.cwiseProduct(answer.unit_errors.head(gram.terms()));
      worst = std::max(worst, held_error(system, answer, k, unshifting, floors));
    }
  }
  // A fit that falls short anyway gets no benefit of the doubt for its held coefficients.
  return digits_of(worst) < kPromisedDigits ? std::max(worst, unfloored) : worst;
}

}  // namespace gramfit
