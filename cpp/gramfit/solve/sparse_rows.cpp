#include "gramfit/solve/sparse_rows.h"

#include <utility>

#include "gramfit/solve/wide.h"
#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/scan.h"
#include "gramfit/tiles/sparse_operator.h"

namespace gramfit {
namespace {

/// Up to here a ridge fit keeps a Gram, which knows its rank and can take further rows.
constexpr Index kMostTermsWithGram = 1024;

/// Where nothing else can solve, this many steps are tried, and the digits then say what is left.
constexpr double kMostSparseSteps = 50'000;

/// What one run of conjugate gradients can gain in float64, and what is enough to measure an error.
constexpr double kMostGain = 1e-9;
constexpr double kLeastGain = 1e-2;

/// The share of a known solution that may fail to come back in a column that the data determine.
constexpr double kLeastLoss = 1e-6;

/// A float64 sum over the rows errs by about this many roundings of one of them.
constexpr double kRowErrors = 16;

class SparseSolver {
 public:
  SparseSolver(const Table& table, Rows rows, Basis basis, const Objective& objective,
               const Workers& workers);

  [[nodiscard]] double step_cycles() const { return design_.cycles(); }

  /// Nothing, if it has a fallback and needs more than so many steps.
  std::optional<Solution> solve(double most_steps, bool has_fallback);

 private:
  struct Run {
    VectorXd x;
    double gain;  // by which it has lowered the error, as far as can be told
  };

  bool level_preconditioner();
  std::optional<Solution> attempt(double most_steps, bool has_fallback);
  [[nodiscard]] VectorXd precondition(const VectorXd& r) const;
  [[nodiscard]] VectorXd multiply(const VectorXd& x) const;
  Run conjugate_gradients(VectorXd r, double gain, double enough);
  std::vector<Index> find_dependences();
  [[nodiscard]] double relative_size(const VectorXd& step, const VectorXd& x, double sigma) const;
  double refine(Index target, Vector<Dd>& x, Dd& rss);

  Basis basis_;
  SparseOperator design_;
  Workers workers_;
  bool intercept_;
  bool penalised_;
  Index terms_;
  Index live_ = 0;
  double steps_left_ = 0;
  double condition_ =
      1;                // what is known of the preconditioned matrix, which the steps may not show
  VectorXd norms_;      // of all columns
  VectorXd spreads_;    // the same about their means, if there is an intercept
  VectorXd means_;      // of the terms after the constant, likewise; else 0
  VectorXd penalties_;  // on each term's square
  VectorXd reciprocals_;  // of the preconditioner's diagonal, or 0 for a term that is held at 0
};

SparseSolver::SparseSolver(const Table& table, Rows rows, Basis basis, const Objective& objective,
                           const Workers& workers)
    : basis_(std::move(basis)),
      design_(table, rows, basis_),
      workers_(workers),
      intercept_(objective.intercept),
      penalised_(objective.l2 > 0),
      terms_(basis_.terms->size()) {
  constexpr double kConstant = 1e-14;  // a spread this far below the norm is rounding
  auto moments = design_.moments(workers);
  if (!moments.cast<double>().allFinite()) {
    check_values(table, rows, workers);
    throw std::range_error("the data's squares overflow float64");
  }
  require_rows(live_ = static_cast<Index>(std::exchange(moments(0, 0), 0.0).high));
  const Dd share = intercept_ ? Dd(1.0) / moments(0, 1) : 0.0;
  norms_ = moments.col(1).cast<double>().cwiseSqrt();
  means_ = (moments.col(0).head(terms_) * share).cast<double>();
  spreads_ = VectorXd::NullaryExpr(norms_.size(), [&](Index j) {
    const double rest = (moments(j, 1) - moments(j, 0) * moments(j, 0) * share).high;
    return rest > square(kConstant * norms_[j]) ? std::sqrt(rest) : 0;
  });
  const std::vector<int> exponents = basis_.column_exponents();
  penalties_ = VectorXd::NullaryExpr(terms_, [&](Index t) {
    return t > 0 ? scaled(objective.l2, 2 * (exponents[t] + basis_.weight_exponent)) : 0;
  });
  reciprocals_ = VectorXd::NullaryExpr(terms_, [&](Index t) {
    const bool free = t > 0 ? spreads_[t] > 0 && std::isfinite(penalties_[t]) : intercept_;
    return free ? 1 / (square(spreads_[t]) + penalties_[t]) : 0;
  });
  penalties_ = (reciprocals_.array() > 0).select(penalties_, 0.0);
}

/// With more terms than rows, most eigenvalues are the penalty alone, and cost the steps nothing as
/// long as they stay equal. So only columns that exceed a typical other eigenvalue are scaled down.
/// In units of the penalty, that level solves τ = Σ min(spread², τ) / rows. Returns whether it
/// applies.
bool SparseSolver::level_preconditioner() {
  constexpr int kRounds = 20;
  const ArrayXd sizes = VectorXd::NullaryExpr(
      terms_, [&](Index t) { return penalties_[t] > 0 ? square(spreads_[t]) / penalties_[t] : 0; });
  if ((sizes > 0).count() <= live_) return false;
  double level = kInfinity;
  for (int round = 0; round < kRounds; ++round)
    level = sizes.min(level).sum() / static_cast<double>(live_);
  if (!(level * kMostGain < kLeastGain))
    return false;  // float64 could not show an error among the small ones
  condition_ = 1 + level;
  for (Index t = 1; t < terms_; ++t) {
    if (sizes[t] > 0) reciprocals_[t] = 1 / (penalties_[t] * (1 + std::max(sizes[t], level)));
  }
  return true;
}

/// The diagonal of the centred normal matrix, with the constant eliminated exactly.
VectorXd SparseSolver::precondition(const VectorXd& r) const {
  VectorXd z = (r - r[0] * means_).cwiseProduct(reciprocals_);
  z[0] -= means_.dot(z);
  return z;
}

VectorXd SparseSolver::multiply(const VectorXd& x) const {
  return penalties_.cwiseProduct(x) - design_.pull(x, -1, workers_).head(terms_);
}

/// Lowers the residual by `gain`, or less if that brings it down to `enough`.
SparseSolver::Run SparseSolver::conjugate_gradients(VectorXd r, double gain, double enough) {
  VectorXd x = VectorXd::Zero(terms_);
  VectorXd direction = precondition(r);
  const double first = r.dot(direction);
  if (!(first > 0)) return {x, 0};
  const double goal = std::clamp(square(enough), square(gain) * first,
                                 square(std::max(gain, kLeastGain / condition_)) * first);
  double left = first;
  double steps = 0;
  for (; left > goal && steps_left_ > 0; ++steps, --steps_left_) {
    const VectorXd image = multiply(direction);
    const double curvature = direction.dot(image);
    if (!(curvature > 0)) break;
    x += left / curvature * direction;
    r -= left / curvature * image;
    const VectorXd z = precondition(r);
    const double before = std::exchange(left, r.dot(z));
    direction = z + left / before * direction;
  }
  // The error can lag behind the residual by the root of the condition, which the steps show.
  return {x, left > goal ? 1
                         : std::min(1.0, std::max(1 + steps, condition_) *
                                             std::sqrt(std::abs(left) / first))};
}

/// Solves for the image of a generic vector, which comes back wherever the data determine it. Then
/// makes the preconditioner uniform on the other terms. Steps from 0 stay orthogonal to the null
/// space in its metric, and so end at the solution of least norm.
std::vector<Index> SparseSolver::find_dependences() {
  const VectorXd probe = VectorXd::NullaryExpr(
      terms_, [&](Index t) { return generic_factor(t) * std::sqrt(reciprocals_[t]); });
  VectorXd lost = probe;
  lost[0] -= means_.dot(probe);
  lost -= conjugate_gradients(multiply(lost), square(kLeastLoss) / 10, 0).x;
  const std::vector<int> exponents = basis_.column_exponents();
  std::vector<Index> undetermined;
  double log_sum = 0;
  double count = 0;
  for (Index t = 1; t < terms_; ++t) {
    if (spreads_[t] > 0 && std::abs(lost[t]) <= kLeastLoss * std::abs(probe[t])) continue;
    undetermined.push_back(t);
    if (spreads_[t] > 0) log_sum += std::log2(spreads_[t]) - exponents[t], ++count;
  }
  for (const Index t : undetermined) {
    if (spreads_[t] > 0) reciprocals_[t] = std::exp2(-2 * (log_sum / count + exponents[t]));
  }
  return undetermined;
}

/// Of a step's largest part, beside the raw coefficient or a lower bound on its standard error.
double SparseSolver::relative_size(const VectorXd& step, const VectorXd& x, double sigma) const {
  double worst = 0;
  double intercept = x[0];
  double intercept_step = step[0];
  for (Index t = 1; t < terms_; ++t) {
    if (step[t] == 0) continue;
    const double error = sigma * spreads_[t] / (square(spreads_[t]) + penalties_[t]);
    worst = larger(worst, std::abs(step[t]) / std::max(std::abs(x[t]), error));
    intercept -= x[t] * basis_.axes[t - 1].offset();
    intercept_step -= step[t] * basis_.axes[t - 1].offset();
  }
  if (intercept_step == 0) return worst;
  return larger(worst, std::abs(intercept_step) / std::max(std::abs(intercept), sigma / norms_[0]));
}

/// Returns the relative error.
double SparseSolver::refine(Index target, Vector<Dd>& x, Dd& rss) {
  constexpr int kMostRounds = 12;
  const double root_rows = std::sqrt(static_cast<double>(live_));
  const double least_residual = kUnit * norms_[terms_ + target];
  const double steps_before = steps_left_;
  const VectorXd zeros = VectorXd::Zero(terms_);
  x = conjugate_gradients(design_.pull(zeros, target, workers_).head(terms_), kMostGain, 0)
          .x.cast<Dd>();
  const double steps_taken = steps_before - steps_left_;
  double error = kInfinity;
  for (int round = 0; round < kMostRounds && !(error <= kWantedError); ++round) {
    // Float64 serves for the first check, unless the residuals are small beside their parts.
    const VectorXd rough = x.cast<double>();
    const double parts = std::sqrt(combined_square(rough, norms_)) + norms_[terms_ + target];
    double floor = kInfinity;
    Vector<Dd> pull;
    if (round == 0) {
      pull = design_.pull(rough, target, workers_).cast<Dd>();
      floor = kUnit * parts * (1 + steps_taken) * kRowErrors / std::sqrt(pull[terms_].high);
    }
    if (!(floor <= kWantedError / 2)) {
      pull = design_.pull(x, target, workers_);
      floor = kUnit;
    }
    const VectorXd gradient =
        (pull.head(terms_) - x.cwiseProduct(penalties_.cast<Dd>())).cast<double>();
    const double sigma = std::max(std::sqrt(pull[terms_].high), least_residual) / root_rows;
    const double enough = kWantedError / 300 * sigma * std::sqrt(static_cast<double>(terms_));
    const auto [step, gain] = conjugate_gradients(gradient, kMostGain, enough);
    x += step.cast<Dd>();
    const double fall =
        step.dot(2 * pull.head(terms_).cast<double>() - gradient + penalties_.cwiseProduct(step));
    rss = pull[terms_] - fall;
    error = floor + gain * relative_size(step, x.cast<double>(), sigma);
    if (fall != 0)
      error =
          larger(error, gain * std::abs(fall) / std::max(rss.high, square(least_residual)) / 10);
    if (steps_left_ <= 0) return 1;
  }
  return error;
}

/// Rows that are nearly dependent can make the plain diagonal the better preconditioner after all.
std::optional<Solution> SparseSolver::solve(double most_steps, bool has_fallback) {
  if (VectorXd diagonal = reciprocals_; penalised_ && level_preconditioner()) {
    if (auto solution = attempt(most_steps, true)) return solution;
    reciprocals_ = std::move(diagonal);
    condition_ = 1;
  }
  return attempt(most_steps, has_fallback);
}

std::optional<Solution> SparseSolver::attempt(double most_steps, bool has_fallback) {
  steps_left_ = most_steps;
  std::vector<Index> undetermined = penalised_ ? std::vector<Index>() : find_dependences();
  const Index targets = basis_.targets();
  Shifted<Dd> fit(Matrix<Dd>(terms_, targets));
  Vector<Dd> rss(targets);
  double error = 0;
  for (Index k = 0; k < targets; ++k) {
    if (!has_fallback) steps_left_ = most_steps;
    Vector<Dd> x;
    error = larger(error, refine(k, x, rss[k]));
    if (has_fallback && !(error <= kWantedError)) return std::nullopt;
    fit.col(k) = x;
  }
  const Raw<Dd> raw(map_coefficients(basis_.to_raw<Dd>(), fit));
  Solution solution(basis_, std::move(fit), raw, norms_);
  solution.rows = live_;
  solution.residual_norms = norms_in_user_units(basis_, rss);
  solution.centred = intercept_;
  solution.total_norms = norms_in_user_units<double>(basis_, spreads_.tail(targets).cwiseAbs2());
  if (!penalised_ && undetermined.empty()) solution.rank = terms_ - 1;
  solution.undetermined = std::move(undetermined);
  solution.digits = digits_of(error);
  return solution;
}

}  // namespace

std::optional<Solution> solve_sparse_rows(const Table& table, Rows rows,
                                          const std::shared_ptr<const Terms>& terms,
                                          const Objective& objective, const Workers& workers) {
  const Index size = terms->size();
  if (size <= kMostTermsWithGram || rows.count == 0 || !terms->linear() || !terms->complete() ||
      !objective.smooth() || objective.penalize_intercept || !has_sparse_block(table)) {
    return std::nullopt;
  }
  const bool wide = is_wide(rows.count, *terms);
  const bool has_fallback =
      wide ? rows.count <= kMaxGramTerms && rows.count * size <= kMaxWideEntries
           : size - 1 <= kMaxGramTerms;
  if (has_fallback && objective.l2 == 0) return std::nullopt;  // a factor gives the rank

  Basis basis = sampled_basis(table, rows, terms, workers);
  for (Basis::Axis& axis : basis.axes) axis.shift = objective.intercept ? axis.shift : 0;
  SparseSolver solver(table, rows, std::move(basis), objective, workers);
  const auto side = static_cast<double>(std::min(rows.count, size));
  const double factor_cycles = kCycles<double> * side * side * static_cast<double>(size) / 2;
  const double most_steps = has_fallback ? factor_cycles / solver.step_cycles() : kMostSparseSteps;
  return solver.solve(most_steps, has_fallback);
}

}  // namespace gramfit
