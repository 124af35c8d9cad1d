#include "gramfit/solve/normal_equations.h"

#include <utility>

#include "gramfit/solve/error.h"
#include "gramfit/solve/least_norm.h"
#include "gramfit/solve/perfect.h"
#include "gramfit/solve/two_stage.h"

namespace gramfit {
namespace {

/// Up to here, a solve in the next precision costs little beside the rest of a fit.
constexpr Index kFewUnknowns = 64;

/// The norms of the rows of map·W. For the map to raw coefficients they are their unit errors.
template <class Scalar, class Real>
VectorXd row_norms(const Sparse<Scalar>& map, const Matrix<Real>& w, Index rows) {
  VectorXd squares = VectorXd::Zero(rows);
  Vector<Real> column(rows);
  for (Index c = 0; c < w.cols(); ++c) {
    column.setZero();
    for (Index j = 0; j < w.rows(); ++j) {
      if (is_zero(w(j, c))) continue;
      each_entry(map, j, [&](Index t, const Scalar& value) {
        column[t] += static_cast<Real>(value) * w(j, c);
      });
    }
    squares += column.template cast<double>().cwiseAbs2();
  }
  squares = squares.cwiseSqrt();
  return squares;
}

/// Called on an answer of full rank before its errors are settled.
using Proof = std::function<void(const System<Dd>&, Answer<Dd>&)>;

/// Of a solution that is zero at the dependent columns. It lacks the residual sums.
template <class Scalar, class Real>
Answer<Scalar> basic_answer(const System<Scalar>& system, const Matrix<Real>& w,
                            const VectorXd& variances, Matrix<Scalar> x) {
  const Sums<Scalar>& sums = system.sums();
  const Coordinates<Scalar>& coordinates = system.coordinates;
  Answer<Scalar> answer{.rank = w.cols(), .distortion = 0};
  for (Index j = 0; j < variances.size(); ++j) {
    answer.distortion = larger(answer.distortion, variances[j] * square(sums.noise[j]));
  }
  if (coordinates.basis().terms->linear() &&
      !coordinates.to_summed) {  // only the intercept differs
    const Matrix<Real> form = Matrix<Real>::NullaryExpr(w.rows(), 1, [&](Index t, Index) {
      return t == 0 ? 1 : -coordinates.basis().axes[t - 1].offset();
    });
    answer.unit_errors = variances.cwiseSqrt();
    answer.unit_errors[0] = inner(w, form).template cast<double>().norm();
  } else {
    answer.unit_errors = row_norms(coordinates.to_raw, w, coordinates.terms());
  }
  answer.x = Working<Scalar>(std::move(x));
  answer.raw = coordinates.raw(answer.x);
  answer.noise = sums.residual_noise(answer.x);
  return answer;
}

template <class Scalar>
Solution finish(const std::shared_ptr<const Gram>& gram, const System<Scalar>& system,
                Answer<Scalar>& answer) {
  VectorXd norms = gram->norms();
  for (Index k = 0, j = gram->terms(); j < norms.size(); ++k, ++j) {
    // Without an intercept, even a constant target is left to be fitted.
    if (norms[j] == 0) norms[j] = std::abs(gram->basis.target(k).offset()) * norms[0];
  }
  double error = settle_errors(system, norms, answer);
  Shifted<Scalar> shifted = system.coordinates.shifted(answer.x);
  if (!answer.undetermined.empty()) error += 4 * kRoundoff<Scalar> * cancellation(shifted, norms);
  Solution solution(gram->basis, std::move(shifted), answer.raw, norms);
  solution.gram = gram;
  solution.rows = gram->rows;
  solution.residual_norms = norms_in_user_units(gram->basis, answer.rss);
  if (!system.penalised()) solution.rank = answer.rank - system.coordinates.objective.intercept;
  solution.undetermined = std::move(answer.undetermined);
  solution.digits = digits_of(error);
  return solution;
}

template <class Scalar>
Combination directions(const System<Scalar>& system, const Matrix<Scalar>& working, double whole) {
  Shifted<Scalar> shifted = system.coordinates.shifted_directions(working);
  const VectorXd norms = system.gram().norms();
  double parts = 0;
  for (const auto column : shifted.colwise()) parts = larger(parts, combined_square(column, norms));
  return {std::move(shifted), std::sqrt(parts) / whole};
}

std::optional<Solution> solve_in_float64(const std::shared_ptr<const Gram>& gram,
                                         const System<Dd>& system, const Proof& proof,
                                         Covariance* covariance, const Workers& workers) {
  // The standard errors inherit the error of W. While double-double costs little, do not give away
  // what precise sums hold.
  const bool precise = gram->precision != Precision::kFloat64;
  const double most_inflation = precise && system.unknowns() <= kFewUnknowns ? 1e3 : 1e5;
  const auto factor = float64_factor(system.sums(), false, workers);
  if (!factor || factor->inflation > most_inflation) return std::nullopt;
  if (!system.tolerance().clears(factor->variances)) return std::nullopt;
  constexpr double kSettled =
      1e-26;  // of the squares, which leaves x within 1e-18 of the residuals
  Minimum least = refined_minimum(system.sums(), *factor, precise ? 3 : 2, kSettled);
  Answer<Dd> answer = basic_answer(system, factor->w, factor->variances, std::move(least.x));
  answer.rss = std::move(least.squares);
  if (system.penalised()) answer.rss -= system.penalties(answer.raw);
  answer.noise += least.unsettled;
  if (proof) proof(system, answer);
  if (covariance != nullptr) {
    *covariance = {gram->basis, directions<Dd>(system, factor->w.cast<Dd>(), 1)};
  }
  Solution solution = finish(gram, system, answer);
  if (!system.penalised()) {  // of the standard errors, a digit less is promised
    solution.digits = std::min(solution.digits, digits_of(kUnit * factor->inflation / 10));
  }
  return solution;
}

/// What double-double could not tell from nothing, put to sums that it did not round.
enum class Dependence : std::uint8_t { kExact, kRounding, kFalse };

/// One generic combination of the null vectors, each in units of what it is allowed, stands for
/// all. It is refined against the exact sums until it is small or stops shrinking.
bool null_vectors_hold(const Sums<Big>& exact, const Factor<Dd>& factor, const VectorXd& allowed) {
  constexpr double kLeastGain = 1e6;
  const VectorXd floor = kNegligible * exact.norms() + std::sqrt(kSignificance) * exact.noise;
  const Matrix<Big> shares = Matrix<Big>::NullaryExpr(allowed.size(), 1, [&](Index c, Index) {
    const double most = allowed[c] + combined_square(factor.null.col(c), floor);
    return most > 0 ? generic_factor(c) / std::sqrt(most) : 0;
  });
  Matrix<Big> probe = times<Big>(factor.null.cast<Big>(), shares);
  for (double before = kInfinity;;) {
    const Matrix<Big> gradient = times(exact.products, probe);
    const double left = rounded(inner(probe, gradient)(0, 0));
    if (left <= static_cast<double>(allowed.size())) return true;
    if (!(left * kLeastGain < std::exchange(before, left))) return false;
    newton_step(factor.w, gradient, probe);
  }
}

Dependence check_dependence(const System<Dd>& system, const Factor<Dd>& factor,
                            const Sums<Big>& exact) {
  const Gram& gram = system.gram();
  if (gram.exact && gram.rounding.resolution == 0 &&
      null_vectors_hold(exact, factor, 0 * factor.allowed)) {
    return Dependence::kExact;
  }
  VectorXd allowed = factor.allowed;
  const auto sharper = system.sharper();
  for (Index c = 0; c < allowed.size() && sharper; ++c) {
    if (allowed[c] == 0) continue;
    const Index j = factor.dependent[c];
    const auto variance = [&](Index t) {
      return factor.w.row(t).head(j - c).cast<double>().squaredNorm();
    };
    allowed[c] =
        std::min(allowed[c], sharper(factor.null.col(c), j, {factor.column_pivots, variance}));
  }
  return null_vectors_hold(exact, factor, allowed) ? Dependence::kRounding : Dependence::kFalse;
}

/// Moves a singular system's answer to the least norm. How that step magnifies errors depends on
/// the units and has no useful bound, so it is measured: by taking the step again from input that
/// is off by far more than the noise.
template <class Scalar>
void shorten(const System<Scalar>& system, const Factor<Scalar>& factor, Dependence dependence,
             Answer<Scalar>& answer) {
  constexpr double kExaggeration = 100;
  const Coordinates<Scalar>& coordinates = system.coordinates;
  // An exact null vector errs as a solution does. Any other is as uncertain as what is left of it.
  const bool exact = dependence == Dependence::kExact;
  const double growth = kExaggeration * std::sqrt(answer.distortion);
  const VectorXd errors = growth * factor.noise.cwiseSqrt();
  const VectorXd slack =
      exact ? VectorXd(errors / 2) : 2 * (factor.pivots + kSignificance * factor.noise).cwiseSqrt();

  const Matrix<Scalar> generic = Matrix<Scalar>::NullaryExpr(
      factor.w.cols(), 1, [](Index c, Index) { return generic_factor(c); });
  const Matrix<Scalar> offset = times(factor.w, generic);
  const auto perturbed = [&](Matrix<Scalar> columns, const VectorXd& amounts) {
    for (Index c = 0; c < columns.cols(); ++c) {
      const Scalar amount = generic_factor(-2 - c) * amounts[c];
      add_multiple(&columns(0, c), amount, offset.data(), columns.rows());
    }
    return columns;
  };
  NullSpace<Scalar> other_null(coordinates, perturbed(factor.null, errors));
  if (!exact) other_null.clean(slack, answer.unit_errors);
  Working<Scalar> other_x(perturbed(answer.x, growth * answer.noise.cwiseSqrt()));
  Raw<Scalar> other_raw = coordinates.raw(other_x);
  other_null.shorten(other_x, other_raw);

  NullSpace<Scalar> null(coordinates, factor.null);
  answer.undetermined = null.clean(slack, answer.unit_errors);
  const bool in_range = null.shorten(answer.x, answer.raw);
  answer.measured = (other_raw - answer.raw).template cast<double>().cwiseAbs();
  if (!in_range) answer.measured.setConstant(kInfinity);
}

/// A generic null vector, scaled so that rows which obey the dependences give it at most 1.
template <class Scalar>
Combination unknown_direction(const System<Scalar>& system, const Factor<Scalar>& factor,
                              Dependence dependence) {
  const VectorXd rounding = 16 * kUnit * system.gram().norms();  // of a new row, in float64
  const Shifted<Scalar> null = system.coordinates.shifted_directions(factor.null);
  const double root_weight = system.gram().sums.norms()[0];
  const auto share = [&](Index c, Index) {
    const double left = (dependence == Dependence::kExact ? 0 : factor.pivots[c]) +
                        factor.allowed[c] + combined_square(null.col(c), rounding);
    return generic_factor(c) * root_weight / unknown_scale(std::sqrt(left));
  };
  const Matrix<Scalar> shares = Matrix<Scalar>::NullaryExpr(factor.null.cols(), 1, share);
  return {Shifted<Scalar>(times(null, shares)), kMostDdCancellation};
}

/// `w` is the factor's own, or a rougher one, with which refinement takes more steps.
template <class Scalar, class Real>
Solution solve_by_rank(const std::shared_ptr<const Gram>& gram, const System<Scalar>& system,
                       const Factor<Scalar>& factor, const Matrix<Real>& w, int steps,
                       Dependence dependence, Covariance* covariance, const Proof& proof = {}) {
  Answer<Scalar> answer =
      basic_answer(system, w, factor.variances(), refined_solution(system.sums(), w, steps));
  answer.rss = system.residual_squares(answer.x);
  if constexpr (kIsDd<Scalar>) {
    if (proof && factor.null.cols() == 0) proof(system, answer);
  }
  if (factor.null.cols() > 0) shorten(system, factor, dependence, answer);
  if (covariance != nullptr) {
    *covariance = {gram->basis, directions(system, factor.w, 1), {}, answer.undetermined};
    if (factor.null.cols() > 0) covariance->unknown = unknown_direction(system, factor, dependence);
  }
  Solution solution = finish(gram, system, answer);
  // Powers that needed such a factor can cancel at a new row, although they do not at these.
  if (!gram->basis.terms->linear()) solution.fit.cancels = true;
  return solution;
}

/// A sound factor in double-double also serves a solution that needs Big, as a perfect fit does.
/// With at most this distortion, each step gains 19 digits, and kPromotedSteps reach Big's.
constexpr double kSoundDistortion = 1e-19;
constexpr int kPromotedSteps = 8;

Factor<Big> promoted(const Factor<Dd>& rough, const Sums<Big>& exact) {
  Factor<Big> factor{rough.w.cast<Big>(), rough.null.cast<Big>(), rough.pivots, rough.noise,
                     rough.allowed};
  Matrix<Big> images = times(exact.products, factor.null);
  // Half of the steps are enough, since a pivot is the square of what they leave.
  for (int step = 0; step < kPromotedSteps / 2 && images.size() > 0; ++step) {
    newton_step(rough.w, images, factor.null);
    images = times(exact.products, factor.null);
  }
  for (Index c = 0; c < images.cols(); ++c) {
    factor.pivots[c] = std::abs(rounded(dot(&factor.null(0, c), &images(0, c), images.rows())));
    factor.noise[c] = combined_square(factor.null.col(c), exact.noise);
  }
  return factor;
}

// NOLINTBEGIN(misc-no-recursion): each of two stages is a solve in one

/// There is a `proof` only while the rows are at hand for further passes.
std::optional<Solution> climb_precisions(const std::shared_ptr<const Gram>& gram,
                                         const Objective& objective, const Proof& proof,
                                         Covariance* covariance, const Workers& workers) {
  require_rows(gram->rows);
  const bool certified = gram->precision == Precision::kCertified;
  const bool more_passes = proof && !certified;
  if (gram->basis.terms->instrumented()) {
    return solve_two_stage(gram, objective, more_passes, covariance, workers);
  }

  const System<Dd> system(*gram, objective);
  std::optional<Solution> solution = solve_in_float64(gram, system, proof, covariance, workers);
  if (solution && solution->settled()) return solution;
  const bool zero_terms = (system.sums().noise.head(system.unknowns()).array() == 0).any();
  if (more_passes && gram->precision == Precision::kFloat64 && !zero_terms) return std::nullopt;

  Factor<Dd> factor = system.factor(workers);
  std::optional<System<Big>> exact;
  Dependence dependence = Dependence::kExact;
  // Nothing can hide in a column of zeros, nor once there are as many pivots as rows.
  const bool all_rows_used = factor.w.cols() == gram->rows && !system.penalised();
  if ((factor.noise.array() > 0).any() && !all_rows_used) {
    if (more_passes) return std::nullopt;
    dependence = check_dependence(system, factor, exact.emplace(*gram, objective).sums());
  }
  const bool big_affordable = certified && gram->terms() <= kMaxBigTerms;
  if (dependence != Dependence::kFalse || !big_affordable) {
    // A column that was set aside may need later ones too.
    newton_step(factor.w, times(system.sums().products, factor.null), factor.null);
    solution = solve_by_rank(gram, system, factor, factor.w, 2, dependence, covariance, proof);
    if (dependence == Dependence::kFalse) solution->digits = 0;
    // Where only the penalty or the least norm determines a polynomial, its errors vanish at these
    // rows, and can grow without bound at others.
    const bool exposed = (system.penalised() || all_rows_used) && gram->exact &&
                         !gram->basis.terms->linear() && system.unknowns() <= kFewUnknowns;
    if (solution->settled() && !exposed) return solution;
  }
  if (more_passes) return std::nullopt;
  if (!certified) return solution;

  if (!exact) exact.emplace(*gram, objective);
  const VectorXd noise = system.sums().noise.head(system.unknowns());
  if (dependence != Dependence::kFalse &&
      factor.variances().dot(noise.cwiseAbs2()) <= kSoundDistortion &&
      factor.null.cols() * kPromotedSteps <= factor.w.cols()) {  // else a factor in Big is cheaper
    solution = solve_by_rank(gram, *exact, promoted(factor, exact->sums()), factor.w,
                             kPromotedSteps, Dependence::kRounding, covariance);
    if (solution->settled()) return solution;
  }
  if (!big_affordable) return solution;
  Factor<Big> exact_factor = exact->factor(workers);
  if (exact_factor.w.cols() == gram->rows) {  // then the dependences are exact, with later columns
    newton_step(exact_factor.w, times(exact->sums().products, exact_factor.null),
                exact_factor.null);
    exact_factor.pivots.setZero();
  }
  return solve_by_rank(gram, *exact, exact_factor, exact_factor.w, 2, Dependence::kRounding,
                       covariance);
}

}  // namespace

Solution solve_normal_equations(const std::shared_ptr<const Gram>& gram, const Objective& objective,
                                Covariance* covariance, const Workers& workers) {
  return climb_precisions(gram, objective, {}, covariance, workers).value();
}

// NOLINTEND(misc-no-recursion)

std::optional<Solution> solve_normal_equations(const Passes& passes, const Objective& objective,
                                               const Workers& workers) {
  const auto proof = [&](const System<Dd>& system, Answer<Dd>& answer) {
    if (!system.penalised()) prove_perfect_fits(passes, system, answer, workers);
  };
  return climb_precisions(passes.gram, objective, std::cref(proof), nullptr, workers);
}

bool spans_constant(const Solution& solution, const Workers& workers) {
  if (!solution.gram) return solution.centred;
  const auto rank = [&](bool intercept) {
    return solve_normal_equations(solution.gram, {.intercept = intercept}, nullptr, workers).rank;
  };
  return rank(true) < (solution.rank >= 0 ? solution.rank : rank(false));
}

}  // namespace gramfit
