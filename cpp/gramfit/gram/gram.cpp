#include "gramfit/gram/gram.h"

#include <stdexcept>
#include <string>

namespace gramfit {

void check_gram_size(Index terms, Index targets) {
  if (terms - 1 <= kMaxGramTerms && (terms - 1) * targets <= kMaxGramTerms * kMaxGramTerms) return;
  throw std::length_error("the model has " + std::to_string(terms - 1) + " terms and " +
                          std::to_string(targets) + " targets; the limit for a Gram matrix is " +
                          std::to_string(kMaxGramTerms) + " terms, and " +
                          std::to_string(kMaxGramTerms * kMaxGramTerms) + " terms × targets");
}

void require_rows(Index live) {
  if (live == 0)
    throw std::domain_error("no rows are left to fit: each is missing or has zero weight");
}

void Gram::set_exact(Sums<Big> big) {
  sums = big.as_exact<Dd>();
  sums.noise = sums.noise.cwiseMax(big.noise);
  exact = std::make_shared<const Sums<Big>>(std::move(big));
  baseline = {};
  precision = Precision::kCertified;
}

template <class Scalar>
std::shared_ptr<const Sums<Scalar>> Gram::own_sums() const {
  std::shared_ptr<const Sums<Scalar>> summed;
  if constexpr (kIsBig<Scalar>) {
    if (exact) return exact;
    Sums<Big> big = sums.as_exact<Big>();
    if (precision != Precision::kCertified) big.noise = sums.noise;
    summed = std::make_shared<const Sums<Big>>(std::move(big));
  } else {
    summed = {std::shared_ptr<void>(), &sums};  // borrowed
  }
  if (baseline.size() == 0) return summed;
  return std::make_shared<const Sums<Scalar>>(
      summed->transformed(baseline_map<Scalar>(baseline, -1)));
}

template <class Scalar>
Sums<Scalar> Gram::sums_in(const Basis& other) const {
  const auto own = own_sums<Scalar>();
  // A column of zeros has any scale. The other's keeps its powers from overflowing in the map.
  Basis rescaled = basis;
  for (Index v = 0; v < other.variables(); ++v) {
    const Index mine = basis.counterpart(other, v);
    if (is_zero(own->diagonal(basis.column_of(mine)))) {
      rescaled.axes[mine].exponent = other.axes[v].exponent;
    }
  }
  return own->transformed(rescaled.from<Scalar>(other));
}

template std::shared_ptr<const Sums<Dd>> Gram::own_sums() const;
template std::shared_ptr<const Sums<Big>> Gram::own_sums() const;
template Sums<Dd> Gram::sums_in(const Basis&) const;
template Sums<Big> Gram::sums_in(const Basis&) const;

VectorXd Gram::target_norms(bool centred) const {
  const auto own = own_sums<Dd>();
  const Matrix<Dd> constants = Matrix<Dd>::NullaryExpr(1, own->targets(), [&](Index, Index k) {
    return centred ? own->products(0, terms() + k) / own->products(0, 0)
                   : Dd(-basis.target(k).offset());
  });
  return norms_in_user_units(basis, own->residual_squares(constants));
}

VectorXd ResidualMeter::operator()(const Combination& fit) {
  constexpr double kTolerable = 1e-13;  // of a sum of squares, which leaves the promised digits
  const Vector<Dd> squares = sums_.residual_squares(fit.values);
  const ArrayXd noise = sums_.residual_noise(fit.values);
  if (gram_->precision != Precision::kCertified ||
      (noise <= kTolerable * squares.cast<double>().array()).all()) {
    return norms_in_user_units(*basis_, squares);
  }
  if (!exact_) exact_ = gram_->sums_in<Big>(*basis_);
  return norms_in_user_units(*basis_, exact_->residual_squares(fit.as<Big>()));
}

}  // namespace gramfit
