#include "gramfit/tiles/horner.h"

#include "gramfit/base/polynomial.h"

namespace gramfit {

template <class Scalar>
Horner<Scalar>::Horner(const Basis& basis, const Matrix<Dd>& matrix)
    : columns_(basis.terms->features() + matrix.rows() - basis.terms->size()) {
  const Terms& terms = *basis.terms;
  for (Index v = 0; v < std::ssize(columns_); ++v) columns_[v] = basis.column_of(v);
  for (const auto column : matrix.colwise()) {
    constants_.push_back(static_cast<Scalar>(column[0]));
    Matrix<Scalar>& coef =
        polynomials_.emplace_back(Matrix<Scalar>::Zero(terms.degree(), std::ssize(columns_)));
    std::vector<Index> powers(columns_.size());  // a variable's rise in the order of the terms
    for (Index t = 1; t < matrix.rows(); ++t) {
      const Index v = t < terms.size() ? terms[t].feature : terms.features() + t - terms.size();
      coef(powers[v]++, v) = static_cast<Scalar>(column[t]);
    }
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
