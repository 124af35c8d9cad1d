#include "gramfit/gram/gram.h"

#include <stdexcept>
#include <string>

namespace gramfit {

void check_gram_size(Index terms, Index targets) {
  if (terms - 1 <= kMaxGramTerms && targets <= kMaxGramTerms) return;
  throw std::length_error("the model has " + std::to_string(terms - 1) + " terms and " +
                          std::to_string(targets) + " targets; the limit for a Gram matrix is " +
                          std::to_string(kMaxGramTerms) + " of each");
}

void require_rows(Index live) {
  if (live == 0)
    throw std::domain_error("no rows are left to fit: each is missing or has zero weight");
}

Matrix<Dd> Gram::unmixed_sums() const { return mixing ? congruence(sums, inverse(*mixing)) : sums; }

VectorXd Gram::unmixed_norms() const {
  return mixing ? column_norms(unmixed_sums()) : column_norms(sums);
}

Sparse Gram::align(const Basis& other) {
  Basis rescaled = basis;
  rescaled.weight_exponent = other.weight_exponent;
  for (Index v = 0; v < other.variables(); ++v) {
    rescaled.axes[basis.counterpart(other, v)].exponent = other.axes[v].exponent;
  }
  rescale(rescaled);
  return mixing ? times(inverse(*mixing), basis.from(other)) : basis.from(other);
}

Gram Gram::rebased(const Basis& other) const {
  Gram result = *this;
  const Sparse map = result.align(other);
  result.sums = congruence(result.sums, map);
  result.noise = magnitudes(map, result.noise);
  result.basis = other;
  result.mixing.reset();
  return result;
}

Sparse Gram::from_unshifted() const {
  return mixing ? times(inverse(*mixing), basis.from_unshifted()) : basis.from_unshifted();
}

void Gram::rescale(const Basis& other) {
  const std::vector<int> before = basis.column_exponents();
  const int weight_change = other.weight_exponent - basis.weight_exponent;
  basis = other;
  std::vector<int> change = basis.column_exponents();
  for (Index j = 0; j < sums.cols(); ++j) change[j] += weight_change - before[j];

  for (Index j = 0; j < sums.cols(); ++j) {
    for (Index i = 0; i < sums.rows(); ++i) sums(i, j) = scaled(sums(i, j), change[i] + change[j]);
    noise[j] = scaled(noise[j], change[j]);
    if (!mixing) continue;
    for (Sparse::InnerIterator entry(*mixing, j); entry; ++entry) {
      entry.valueRef() = scaled(entry.value(), change[j] - change[entry.row()]);
    }
  }
}

VectorXd Gram::residual_norms(const Matrix<Dd>& fits) const {
  const Matrix<Dd> products = times(sums, fits);
  return VectorXd::NullaryExpr(fits.cols(), [&](Index k) {
    const Dd sum = dot(products.col(k).data(), fits.col(k).data(), fits.rows());
    const int exponent = basis.target(k % basis.targets()).exponent + basis.weight_exponent;
    return scaled(std::sqrt(std::max(sum.high, 0.0)), -exponent);
  });
}

VectorXd Gram::target_norms(bool centred) const {
  const Index targets = basis.targets();
  Matrix<Dd> fits = Matrix<Dd>::Identity(sums.cols(), sums.cols()).rightCols(targets);
  if (mixing) fits = times(inverse(*mixing), fits);
  for (Index k = 0; k < targets; ++k) {
    const Dd mean = dot(sums.col(0).data(), fits.col(k).data(), fits.rows()) / sums(0, 0);
    fits(0, k) += centred ? -mean : Dd(basis.target(k).offset());
  }
  return residual_norms(fits);
}

std::pair<double, double> moments(const Matrix<Dd>& sums, Index j) {
  const double mean = sums(0, j).high / sums(0, 0).high;
  const double variance = sums(j, j).high / sums(0, 0).high - square(mean);
  return {mean, std::sqrt(std::max(variance, 0.0))};
}

void flush_cancelled(Matrix<Dd>& sums, const VectorXd& sizes) {
  for (Index j = 0; j < sums.cols(); ++j) {
    if (sums(j, j).high > square(1e4 * kUnitSquared * sizes[j])) continue;
    sums.row(j).setZero();
    sums.col(j).setZero();
  }
}

}  // namespace gramfit
