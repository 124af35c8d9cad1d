#include "gramfit/solve/solution.h"

#include <stdexcept>

namespace gramfit {

Solution make_solution(const std::shared_ptr<const Gram>& gram, const Coordinates& coordinates,
                       const Matrix<Dd>& fits, const Matrix<Dd>& raw) {
  Solution solution{
      .basis = coordinates.basis,
      .fits = coordinates.in_basis(fits),
      .params = in_user_units(coordinates.basis, raw),
      .gram = gram,
  };
  if (!solution.params.allFinite()) throw std::range_error("the coefficients overflow float64");
  if (gram) {
    solution.rows = gram->rows;
    solution.residual_norms = gram->residual_norms(coordinates.in_gram(fits));
    solution.cancels = cancels(solution.fits, gram->unmixed_norms());
  }
  return solution;
}

VectorXd residual_norms(const Solution& solution, Gram gram) {
  const Sparse map = gram.align(solution.basis);
  return gram.residual_norms(times(map, solution.fits));
}

void attach(Solution& solution, const std::shared_ptr<const Gram>& gram) {
  solution.gram = gram;
  solution.rows = gram->rows;
  solution.residual_norms = residual_norms(solution, *gram);
}

bool cancels(const Matrix<Dd>& fits, const VectorXd& norms) {
  for (Index k = 0; k < fits.cols(); ++k) {
    const double parts = fits.col(k).cast<double>().cwiseProduct(norms).norm();
    if (parts > kMostCancellation * norms[fits.rows() - fits.cols() + k]) return true;
  }
  return false;
}

bool residuals_cancel(const Solution& solution) {
  return solution.cancels ||
         (kMostCancellation * solution.residual_norms.array() < solution.totals(true).array())
             .any();
}

}  // namespace gramfit
