#include "gramfit/tiles/horner.h"

#include "gramfit/base/polynomial.h"

namespace gramfit {

template <class Scalar>
Horner<Scalar>::Horner(const Basis& basis, const Matrix<Dd>& matrix, const ResidualsOf& targets)
    : columns_(targets.empty() ? basis.terms->features() : basis.variables()) {
  const Terms& terms = *basis.terms;
  for (Index v = 0; v < std::ssize(columns_); ++v) columns_[v] = basis.column_of(v);
  for (Index j = 0; j < matrix.cols(); ++j) {
    const bool residual = j < std::ssize(targets) && targets[j] >= 0;
    const auto entry = [&](Index t) {
      return static_cast<Scalar>(residual ? -matrix(t, j) : matrix(t, j));
    };
    constants_.push_back(entry(0));
    Matrix<Scalar>& coef =
        polynomials_.emplace_back(Matrix<Scalar>::Zero(terms.degree(), std::ssize(columns_)));
    std::vector<Index> powers(terms.features());  // a feature's rise in the order of the terms
    for (Index t = 1; t < terms.size(); ++t) {
      coef(powers[terms[t].feature]++, terms[t].feature) = entry(t);
    }
    if (residual) coef(0, terms.features() + targets[j]) = 1.0;
  }
}

template <class Scalar>
void Horner<Scalar>::apply(Tile<Scalar>& in, Tile<double>& out) const {
  constexpr Index kChains = kRowGroup / kLanes;
  out.set_rows(in.rows);
  for (Index k = 0; k < outputs(); ++k) {
    for (Index i = 0; i < in.padded; i += kRowGroup) {
      std::array<Pack<Scalar>, kChains> sums;  // NOLINT(*-member-init): filled next
      for (Index c = 0; c < kChains; ++c) {
        sums[c] = in.column(0)[i + c * kLanes] * broadcast(constants_[k]);
      }
      const auto x = [&](Index v, Index c) { return in.column(columns_[v])[i + c * kLanes]; };
      add_polynomials(polynomials_[k], x, sums);
      for (Index c = 0; c < kChains; ++c) out.column(k).set(i + c * kLanes, rounded(sums[c]));
    }
  }
}

template class Horner<double>;
template class Horner<Dd>;

}  // namespace gramfit
