// The design times a matrix for a model without interactions, where no power need be formed.
#pragma once

#include <vector>

#include "gramfit/tiles/basis.h"
#include "gramfit/tiles/product.h"

namespace gramfit {

/// Holds each column of the matrix as a constant and one polynomial per variable.
template <class Scalar>
class Horner {
 public:
  Horner(const Basis& basis, const Matrix<Dd>& matrix, const ResidualsOf& targets);

  [[nodiscard]] Index outputs() const { return std::ssize(constants_); }

  /// `in` holds unweighted variables, as Design::read() leaves them.
  void apply(Tile<Scalar>& in, Tile<double>& out) const;

 private:
  std::vector<Index> columns_;  // of the variables in the tile
  std::vector<Scalar> constants_;
  std::vector<Matrix<Scalar>> polynomials_;  // degree × variables
};

}  // namespace gramfit
