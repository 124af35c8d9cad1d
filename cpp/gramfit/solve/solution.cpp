#include "gramfit/solve/solution.h"

#include <stdexcept>

namespace gramfit {

double mean_score(const VectorXd& residual_norms, const VectorXd& total_norms) {
  const auto score = [](double residual, double total) {
    if (total > 0) return r_squared(square(residual / total), 1.0);
    return residual > 0 ? 0.0 : 1.0;
  };
  return residual_norms.binaryExpr(total_norms, score).mean();
}

template <class Scalar>
Solution::Solution(const Basis& basis, Shifted<Scalar> shifted, const Raw<Scalar>& raw,
                   const VectorXd& norms)
    : basis(basis), params(in_user_units(basis, raw)) {
  if (!params.allFinite()) throw std::range_error("the coefficients overflow float64");
  const double ratio = cancellation(shifted, norms);
  fit = Combination(std::move(shifted), ratio);
}

template Solution::Solution(const Basis&, Shifted<Dd>, const Raw<Dd>&, const VectorXd&);
template Solution::Solution(const Basis&, Shifted<Big>, const Raw<Big>&, const VectorXd&);

void Solution::attach(const std::shared_ptr<const Gram>& sums) {
  gram = sums;
  rows = sums->rows;
  residual_norms = ResidualMeter(*sums, basis)(fit);
}

VectorXd Solution::r2(bool about_mean) const {
  return residual_norms.binaryExpr(totals(about_mean), [](double residual, double total) {
    return r_squared(square(residual / total) * total, total);  // whose squares may overflow
  });
}

Combination Solution::fit_for_residuals() const {
  Combination result = fit;
  if (residual_norms.size() == 0) return result;
  result.cancels =
      fit.cancels || (kMostCancellation * residual_norms.array() < totals(true).array()).any();
  return result;
}

}  // namespace gramfit
