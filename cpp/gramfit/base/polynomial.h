// A sum of one polynomial in each variable, by Horner's rule.
#pragma once

#include <array>

#include "gramfit/base/matrix.h"

namespace gramfit {

/// sums[c] += Σ coef(k − 1, j)·x(j, c)^k over j and k. The vectors c = 0, 1, … of rows are
/// independent chains, which hide one another's latency.
template <class Scalar, std::size_t kChains, class Variable>
inline void add_polynomials(const Matrix<Scalar>& coef, Variable x,
                            std::array<Pack<Scalar>, kChains>& sums) {
  for (Index j = 0; j < coef.cols() && coef.rows() > 0; ++j) {
    std::array<Pack<Scalar>, kChains> horner;  // NOLINT(*-member-init): filled next
    horner.fill(broadcast(coef(coef.rows() - 1, j)));
    for (Index k = coef.rows() - 2; k >= 0; --k) {
      const Pack<Scalar> next = broadcast(coef(k, j));
      for (Index c = 0; c < Index{kChains}; ++c) horner[c] = multiply_add(horner[c], x(j, c), next);
    }
    for (Index c = 0; c < Index{kChains}; ++c) sums[c] = multiply_add(horner[c], x(j, c), sums[c]);
  }
}

}  // namespace gramfit
