#include "gramfit/solve/rounding_bound.h"

#include <numbers>

namespace gramfit {
namespace {

/// A rounding error with room for skewed values and uneven weights. Float64 has half of its digits
/// to spare for that, and the narrow types very few.
double with_margin(double unit) { return unit * (unit < kFineRounding ? 0x1p24 : 0x1p6); }

}  // namespace

template <class Scalar>
RoundingBound<Scalar>::RoundingBound(const Gram& gram, const Coordinates<Scalar>& coordinates)
    : gram_(&gram),
      coordinates_(&coordinates),
      sums_(gram.own_sums<Scalar>()),
      by_feature_(gram.basis.terms->features()),
      by_term_(gram.terms()),
      typical_(VectorXd::Ones(gram.terms())),
      margins_(VectorXd::Zero(gram.terms())) {
  const Terms& terms = *gram.basis.terms;
  std::vector<Index> factors;
  for (Index t = 1; t < terms.size(); ++t) {
    const auto [parent, f] = terms[t];
    const double typical = scaled(gram.rounding.typical_size(f), gram.basis.axes[f].exponent);
    typical_[t] = typical_[parent] * std::min(typical, gram.feature_size(f));
    margins_[t] = std::max(margins_[parent], with_margin(gram.rounding.units[f]));

    factors.clear();
    for (Index rest = t; rest > 0; rest = terms[rest].parent)
      factors.push_back(terms[rest].feature);
    std::ranges::reverse(factors);
    for (auto left_out = factors.begin(); left_out != factors.end();) {
      Index lower = 0;
      for (auto other = factors.begin(); other != factors.end(); ++other) {
        if (other != left_out) lower = terms.product(lower, *other);
      }
      const auto power = std::count(left_out, factors.end(), *left_out);
      by_feature_[*left_out].push_back({t, lower, static_cast<double>(power)});
      by_term_[t].push_back({*left_out, lower});
      left_out += power;
    }
  }
}

template <class Scalar>
double RoundingBound<Scalar>::squared_norm(const Entries& entries) const {
  Scalar sum = 0.0;
  double noise = 0;
  for (const auto& [i, a] : entries) {
    for (const auto& [j, b] : entries) sum += a * b * sums_->products(i, j);
    noise += square(rounded(a) * sums_->noise[i]);
  }
  return std::abs(rounded(sum)) + noise;
}

template <class Scalar>
double RoundingBound<Scalar>::propagated(const Matrix<Scalar>& shifted,
                                         const VectorXd& most) const {
  double total = 0;
  double aligned = 0;  // the norm if all of the features' errors added up
  Vector<Scalar> shared = Vector<Scalar>::Zero(shifted.rows());
  Entries slope;  // δ·x·∂p/∂x, where x is the term's factor plus its shift
  for (Index f = 0; f < std::ssize(by_feature_); ++f) {
    const double size = gram_->feature_size(f);
    if (gram_->rounding.units[f] == 0 || size == 0) continue;
    slope.clear();
    for (const auto [term, lower, power] : by_feature_[f]) {
      if (is_zero(shifted(term, 0))) continue;
      slope.emplace_back(term, shifted(term, 0) * (power * gram_->rounding.units[f]));
      slope.emplace_back(lower, slope.back().second * gram_->basis.axes[f].offset());
    }
    for (const auto& [t, value] : slope) shared[t] += value;
    const double norm = std::sqrt(squared_norm(slope));
    total += square(std::min(norm * scaled(1.0, std::ilogb(size)) / size, most[f]));
    aligned += std::min(norm, most[f]);
  }
  slope.clear();
  for (Index t = 0; t < shared.size(); ++t) {
    if (!is_zero(shared[t])) slope.emplace_back(t, shared[t]);
  }
  return total + square(kSharedRounding) * std::min(squared_norm(slope), square(aligned));
}

template <class Scalar>
double RoundingBound<Scalar>::operator()(const Matrix<Scalar>& combination, Index j,
                                         const Earlier& earlier) const {
  const Basis& basis = gram_->basis;
  const auto column_of = [&](Index t) { return coordinates_->unknown_of(t); };
  const auto pivot_of = [&](Index t) {
    return column_of(t) < 0 ? kInfinity : earlier.pivots[column_of(t)];
  };
  const Index term = coordinates_->term_of(j);
  const auto [parent, f] = (*basis.terms)[term];
  const Matrix<Scalar> shifted = coordinates_->shifted_directions(combination);
  VectorXd shares = VectorXd::Constant(std::ssize(by_feature_), kInfinity);
  const bool inherited = parent > 0 && (pivot_of(parent) == 0 || pivot_of(1 + f) == 0);
  if (inherited) return propagated(shifted, shares);

  const auto rows = static_cast<double>(gram_->rows);
  const double root_weight = std::sqrt(rows) * std::exp(gram_->log_weights / rows / 2 +
                                                        basis.weight_exponent * std::numbers::ln2);
  VectorXd typical_errors =
      times(coordinates_->to_raw, combination, gram_->terms()).template cast<double>();
  for (Index t = 0; t < typical_errors.size(); ++t) {
    typical_errors[t] = std::abs(typical_errors[t]) * typical_[t] * margins_[t] * root_weight;
  }
  for (Index feature = 0; feature < shares.size(); ++feature) {
    shares[feature] = 0;
    for (const Derivative& each : by_feature_[feature])
      shares[feature] += typical_errors[each.term];
  }
  double bound = std::min(propagated(shifted, shares), square(typical_errors.sum()));
  if (parent > 0) {
    const double margin = margins_.maxCoeff();
    for (const auto [feature, lower] : by_term_[term]) {
      if (pivot_of(lower) == 0 || column_of(lower) < 0) continue;
      // A variable's own square, stored as a feature, explains it too: by up to this factor, if it
      // is near enough to zero for the margin to hold that square's rounding.
      const double explicable = 2 * square(margin / gram_->rounding.units.maxCoeff());
      const double pivot =
          std::min(pivot_of(lower), explicable / earlier.variance(column_of(lower)));
      bound = std::min(bound, square(margin * typical_[1 + feature]) * pivot);
    }
  }
  return bound;
}

template class RoundingBound<Dd>;
template class RoundingBound<Big>;

}  // namespace gramfit
