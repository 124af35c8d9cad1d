// Products with a linear design in two blocks, Z·x and Zᵀ·r, at the cost of its non-zeros.
#pragma once

#include "gramfit/base/parallel.h"
#include "gramfit/tiles/block_design.h"

namespace gramfit {

class SparseOperator {
 public:
  /// Borrows the table's memory. The basis must not shift the sparse features.
  SparseOperator(const Table& table, Rows rows, const Basis& basis);

  /// Zᵀ·r and then rᵀ·r, where r is a target less Z·x. Target −1 is a column of zeros.
  template <class Scalar>
  [[nodiscard]] Vector<Scalar> pull(const Vector<Scalar>& x, Index target,
                                    const Workers& workers) const;

  /// For each column, its product with the constant and its sum of squares. The constant's first
  /// entry is replaced by the number of rows with weight.
  [[nodiscard]] Matrix<Dd> moments(const Workers& workers) const;

  /// About those of one pull in float64.
  [[nodiscard]] double cycles() const;

 private:
  /// The sum over the tiles of what add(tile, non-zeros, sums) adds to `size` zeros.
  template <class Scalar, class Add>
  Vector<Scalar> sweep(Index size, const Workers& workers, Add add) const;

  template <class Scalar>
  [[nodiscard]] Matrix<Dd> moments_in(const Workers& workers) const;

  BlockDesign design_;
  Rows rows_;
  VectorXd scales_;  // of the sparse terms, and 1 for the others
};

}  // namespace gramfit
