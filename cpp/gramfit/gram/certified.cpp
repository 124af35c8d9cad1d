#include "gramfit/gram/certified.h"

#include <array>
#include <optional>

#include "gramfit/gram/rank.h"
#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/restriction.h"

namespace gramfit {
namespace {

using Parts = std::span<const Gram* const>;

/// What a pass may add to the relative error of an answer: a digit less than is promised.
constexpr double kPassError = 1e-12;

/// What a merge may add. There can be thousands of them.
constexpr double kMergeError = 1e-15;

/// Up to this inflation, three steps with a float64 factor reach double-double's digits.
constexpr double kMostInflation = 1e8;

bool has_zero_terms(const Sums<Dd>& sums) {
  return (sums.products.diagonal().array() == Dd(0.0)).any();
}

/// The columns that a fit can use. Terms that are only divisors of others need no certificate, and
/// often could get none, as when they are the dummies of all levels of a factor.
class UsableColumns {
 public:
  explicit UsableColumns(const Gram& gram) : tolerance(Tolerance::of(gram)), gram_(&gram) {
    const Terms& terms = *gram.basis.terms;
    if (terms.complete() || gram.baseline.size() > 0) return;
    const Sparse<Dd> change =
        hold_at_zero(gram.basis.to_raw<Dd>(), terms.size(), gram.sums.norms() + tolerance.errors,
                     [&](Index t) { return terms.role(t) == Role::kOmitted; })
            .change;
    fewer_ = gram.sums.transformed(change);
    tolerance.errors = magnitudes(change, tolerance.errors);
  }

  [[nodiscard]] const Sums<Dd>& sums() const { return fewer_ ? *fewer_ : gram_->sums; }

  Tolerance tolerance;

 private:
  const Gram* gram_;
  std::optional<Sums<Dd>> fewer_;
};

/// A float64 factor, if that shows the terms to be independent, those apart that are zero.
std::optional<Float64Factor> clear_factor(const Sums<Dd>& sums, const Tolerance& tolerance,
                                          const Workers& workers) {
  auto factor = float64_factor(sums, true, workers);
  if (factor && factor->inflation <= kMostInflation && tolerance.clears(factor->variances)) {
    return factor;
  }
  return std::nullopt;
}

/// How far the noise may move any fit that these sums take part in, relative to its standard errors
/// or its residual. That does not depend on the basis. It is 1 if the terms are dependent, those
/// apart that are zero, which their sums are exactly. Otherwise it sets the diagonal of (AᵀA)⁻¹.
double worst_error(const Gram& gram, const UsableColumns& usable, VectorXd& variances,
                   const Workers& workers) {
  const Sums<Dd>& sums = usable.sums();
  const Tolerance& tolerance = usable.tolerance;
  Minimum least;
  if (auto quick = clear_factor(sums, tolerance, workers)) {
    constexpr double kRoughly = 1e-6;
    least = refined_minimum(sums, *quick, 3, kRoughly);
    variances = std::move(quick->variances);
  } else {
    if (gram.precision == Precision::kFloat64) return 1;
    const Factor<Dd> factor = rank_factor(sums, tolerance, workers);
    if ((factor.noise.array() > 0).any()) return 1;
    least.x = refined_solution(sums, factor.w, 2);
    least.squares = sums.residual_squares(least.x);
    variances = factor.variances();
  }
  const double terms = variances.cwiseProduct(sums.noise.head(sums.terms()).cwiseAbs2()).maxCoeff();
  const ArrayXd noise = sums.residual_noise(least.x);
  const ArrayXd squares = least.squares.cast<double>().array().max(noise);
  const double all = std::max(terms, (noise > 0).select(noise / squares, 0.0).maxCoeff());
  const double error = std::max(std::sqrt(terms * all * static_cast<double>(gram.rows)), all / 10);
  return error < 1 ? error : 1;
}

/// Moves the noise into the inherited error, if that grows by no more than `tolerable`.
bool certify(Gram& gram, double tolerable, const Workers& workers) {
  constexpr double kBeyondChance =
      30;  // by which the rounding of a few rows never clears its tolerance
  const UsableColumns usable(gram);
  VectorXd variances;
  const double error = worst_error(gram, usable, variances, workers);
  if (error > tolerable) return false;
  gram.inherited_error = std::hypot(gram.inherited_error, error);
  const bool independent = usable.tolerance.clears(variances, kBeyondChance);
  gram.sums.noise = kLeastNoise<Dd> * gram.sums.norms();
  gram.precision = Precision::kCertified;
  if (independent && !has_zero_terms(gram.sums)) gram.rounding = {};
  return true;
}

/// Terms that are zero here may yet turn out to depend on the others, and the rank rule will then
/// ask for typical sizes. A sample tells those well enough.
Rounding sampled_rounding(const Table& table, Rows rows) {
  std::array<Index, kTileRows> picks{};
  const Rows sample = spread_sample(rows, picks);
  Rounding rounding = measure_rounding(table, sample, {});
  const double factor = static_cast<double>(rows.count) / static_cast<double>(sample.count);
  rounding.log_sizes *= factor;
  rounding.nonzeros *= factor;
  return rounding;
}

Basis joint_basis(Parts parts, const std::shared_ptr<const Terms>& terms) {
  Basis joint = Basis::raw(terms, parts.front()->basis.targets());
  const Index count = std::ssize(parts);
  ArrayXd root_shares(count);
  Eigen::ArrayXXd shifts(count, joint.variables());
  Eigen::ArrayXXd means = shifts;
  Eigen::ArrayXXd deviations = shifts;
  for (Index p = 0; p < count; ++p) {
    const Gram& part = *parts[p];
    const auto sums = part.own_sums<Dd>();
    root_shares[p] = scaled(std::sqrt(sums->products(0, 0).high), -part.basis.weight_exponent);
    for (Index v = 0; v < joint.variables(); ++v) {
      const Index own = part.basis.counterpart(joint, v);
      const auto [shift, exponent] = part.basis.axes[own];
      const auto [mean, deviation] = sums->moments(part.basis.column_of(own));
      shifts(p, v) = shift;
      means(p, v) = scaled(mean, -exponent);
      deviations(p, v) = scaled(deviation, -exponent);
    }
  }
  const double root_weight = root_shares.matrix().hypotNorm();
  joint.weight_exponent = normalising_exponent(root_weight);
  root_shares /= root_weight;
  Index heaviest = 0;
  root_shares.maxCoeff(&heaviest);
  for (Index v = 0; v < joint.variables(); ++v) {
    const auto about = [&](double centre) { return shifts.col(v) - centre + means.col(v); };
    const double anchor = shifts(heaviest, v);
    const double shift = anchor + (root_shares.square() * about(anchor)).sum();
    const double spread = std::hypot((root_shares * about(shift)).matrix().hypotNorm(),
                                     (root_shares * deviations.col(v)).matrix().hypotNorm());
    joint.axes[v] = {shift, normalising_exponent(spread > 0 ? spread : std::abs(shift))};
  }
  return joint;
}

/// All of the parts' total but its sums.
Gram joint_gram(Parts parts, const std::shared_ptr<const Terms>& terms) {
  Gram total{.basis = joint_basis(parts, terms),
             .precision = Precision::kDoubleDouble,
             .rounding = parts.front()->rounding};
  for (const Gram* part : parts) {
    total.precision = std::min(total.precision, part->precision);
    total.rows += part->rows;
    total.log_weights += part->log_weights;
    total.inherited_error = std::max(total.inherited_error, part->inherited_error);
  }
  for (const Gram* part : parts.subspan(1)) total.rounding.merge(part->rounding);
  return total;
}

template <class Scalar>
Sums<Scalar> joint_sums(Parts parts, const Basis& basis) {
  Sums<Scalar> total = parts.front()->sums_in<Scalar>(basis);
  for (const Gram* part : parts.subspan(1)) total.add(part->sums_in<Scalar>(basis));
  total.mirror();  // the triangles were rounded apart, and a pickle holds only one
  return total;
}

}  // namespace

CertifiedGram::CertifiedGram(const Table& table, Rows rows,
                             const std::shared_ptr<const Terms>& terms, const Workers& workers)
    : CertifiedGram(
          Passes(table, rows, terms, workers,
                 rows.count <= terms->size() ? Precision::kCertified : Precision::kFloat64),
          workers) {}

CertifiedGram::CertifiedGram(Passes passes, const Workers& workers) {
  Gram& gram = *passes.gram;
  while (gram.rows > 0 && !gram.exact && !certify(gram, kPassError, workers)) passes.refine();
  if (!gram.exact && gram.rounding.units.size() > 0)
    gram.rounding = sampled_rounding(passes.table(), passes.rows());
  gram_ = passes.gram;
}

CertifiedGram::CertifiedGram(std::shared_ptr<const Gram> gram, const Workers& workers)
    : gram_(std::move(gram)) {
  if (gram_->precision == Precision::kCertified) return;
  Gram copy = *gram_;
  if (!certify(copy, 0.5, workers)) copy.set_exact(*copy.own_sums<Big>());  // with their noise
  gram_ = std::make_shared<const Gram>(std::move(copy));
}

CertifiedGram::CertifiedGram(std::span<const CertifiedGram> grams,
                             const std::shared_ptr<const Terms>& terms, const Workers& workers) {
  std::vector<const Gram*> parts;
  for (const CertifiedGram& gram : grams) {
    if (gram->rows == 0) continue;
    parts.push_back(&*gram);
    gram_ = gram.gram_;
  }
  require_rows(std::ssize(parts));
  if (parts.size() == 1 && gram_->terms() == terms->size()) return;
  Gram total = joint_gram(parts, terms);
  if (total.rows > terms->size()) total.sums = joint_sums<Dd>(parts, total.basis);
  if (total.rows <= terms->size() || !certify(total, kMergeError, workers)) {
    total.set_exact(joint_sums<Big>(parts, total.basis));
  }
  gram_ = std::make_shared<const Gram>(std::move(total));
}

CertifiedGram CertifiedGram::plus(const Table& table, Rows rows, const Workers& workers) const {
  const std::shared_ptr<const Terms>& terms = gram_->basis.terms;
  if (gram_->rows == 0) return {table, rows, terms, workers};
  const auto merged_with = [&](CertifiedGram more) {
    return CertifiedGram(std::array{*this, std::move(more)}, terms, workers);
  };
  if (gram_->exact || gram_->baseline.size() > 0) return merged_with({table, rows, terms, workers});
  Passes passes(table, rows, terms, workers);
  if (passes.gram->rows == 0) return *this;
  if (gram_->rounding.units.size() > 0) passes.gram->rounding = sampled_rounding(table, rows);
  for (; !passes.gram->exact; passes.refine()) {
    const std::array<const Gram*, 2> parts{gram_.get(), passes.gram.get()};
    Gram total = joint_gram(parts, terms);
    total.sums = joint_sums<Dd>(parts, total.basis);
    if (certify(total, kPassError / 4, workers)) return CertifiedGram(std::move(total));
  }
  return merged_with({passes.gram, workers});
}

bool shows_full_rank(const Gram& gram, const Workers& workers) {
  constexpr double kMostInferred = 1e4;  // an inflation that leaves the covariance 11 digits
  const UsableColumns usable(gram);
  const auto factor = clear_factor(usable.sums(), usable.tolerance, workers);
  return factor && factor->inflation <= kMostInferred;
}

CertifiedGram targets_gram(Table table, Rows rows, const Workers& workers) {
  table.features.clear();
  return {table, rows, Terms::linear(0), workers};
}

}  // namespace gramfit
