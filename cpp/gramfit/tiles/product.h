// A tile times a small matrix: predictions, residuals and whitened rows.
#pragma once

#include <vector>

#include "gramfit/tiles/tile.h"

namespace gramfit {

/// For each output of a product, the target whose residual it is: y − A·x in place of A·x. An
/// output beyond the end, or with −1, is A·x.
using ResidualsOf = std::vector<Index>;

/// Holds the matrix as blocks of columns, each with the list of its nonzero rows, so that sparse
/// and triangular matrices cost only what they hold.
template <class Scalar>
class TileProduct {
 public:
  /// With `skip_zeros` off, a NaN in any input reaches the output.
  TileProduct(const Matrix<Dd>& matrix, const ResidualsOf& targets, bool skip_zeros = true);

  [[nodiscard]] Index outputs() const { return outputs_; }

  /// Writes the columns of `out` from `first` on, rounded to Out.
  template <class Out>
  void apply(Tile<Scalar>& in, Tile<Out>& out, Index first = 0) const;

 private:
  struct Block {
    Index first;
    Index width;
    std::vector<Index> inputs;
    std::vector<Scalar> factors;  // `width` of them per input
  };

  template <Index kWidth, class Out>
  static void apply_block(const Block& block, Tile<Scalar>& in, Tile<Out>& out, Index first);

  Index outputs_;
  std::vector<Block> blocks_;
};

}  // namespace gramfit
