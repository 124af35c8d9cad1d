#include "gramfit/solve/rounding.h"

namespace gramfit {
namespace {

/// The root mean square error of a stored feature, which goes with its size before the shift.
double feature_error(const Gram& gram, const VectorXd& norms, Index feature) {
  const double size = norms[1 + feature] / norms[0] + std::abs(gram.basis.axes[feature].offset());
  return gram.rounding[feature] * size;
}

}  // namespace

VectorXd rounding_sizes(const Gram& gram) {
  const Terms& terms = *gram.basis.terms;
  const VectorXd norms = gram.unmixed_norms();
  VectorXd sizes = VectorXd::Zero(norms.size());
  for (Index t = 1; t < terms.size(); ++t) {
    const auto [parent, feature] = terms[t];
    sizes[t] = sizes[parent] * norms[1 + feature] / norms[0] +
               norms[parent] * feature_error(gram, norms, feature);
  }
  sizes += kResolution * norms;
  return sizes;
}

RoundingForm::RoundingForm(const Gram& gram)
    : sums_(gram.unmixed_sums()), by_feature_(gram.basis.terms->features()) {
  const Terms& terms = *gram.basis.terms;
  const VectorXd norms = column_norms(sums_);
  errors_ = VectorXd::NullaryExpr(terms.features(),
                                  [&](Index f) { return feature_error(gram, norms, f); });
  std::vector<Index> factors;
  for (Index t = 1; t < terms.size(); ++t) {
    factors.clear();
    for (Index rest = t; rest > 0; rest = terms[rest].parent)
      factors.push_back(terms[rest].feature);
    std::ranges::reverse(factors);
    for (auto left_out = factors.begin(); left_out != factors.end();) {
      Index lower = 0;
      for (auto f = factors.begin(); f != factors.end(); ++f) {
        if (f != left_out) lower = terms.product(lower, *f);
      }
      const auto power = std::count(left_out, factors.end(), *left_out);
      by_feature_[*left_out].push_back({t, lower, static_cast<double>(power)});
      left_out += power;
    }
  }
}

double RoundingForm::operator()(const Eigen::Ref<const Vector<Dd>>& combination) const {
  double total = 0;
  for (Index j = 0; j < sums_.cols(); ++j) {
    total += square(kResolution * combination[j].high) * sums_(j, j).high;
  }
  for (Index f = 0; f < errors_.size(); ++f) {
    Dd slope = 0.0;
    for (const Derivative& a : by_feature_[f]) {
      if (combination[a.term].high == 0) continue;
      for (const Derivative& b : by_feature_[f]) {
        slope += combination[a.term] * combination[b.term] * (a.power * b.power) *
                 sums_(a.lower, b.lower);
      }
    }
    total += square(errors_[f]) * std::max(slope.high, 0.0);
  }
  return total;
}

}  // namespace gramfit
