// A tile times a small matrix: predictions, residuals and whitened rows.
#pragma once

#include <vector>

#include "gramfit/tiles/tile.h"

namespace gramfit {

/// Holds the matrix as blocks of columns, each with the list of its nonzero rows, so that sparse
/// and triangular matrices cost only what they hold.
template <class Scalar>
class Mixer {
 public:
  /// With `skip_zeros` off, a NaN in any input reaches the output.
  explicit Mixer(const Matrix<Dd>& matrix, bool skip_zeros = true);

  [[nodiscard]] Index outputs() const { return outputs_; }

  /// out = in·matrix, rounded to Out. `in` may have columns to spare.
  template <class Out>
  void apply(Tile<Scalar>& in, Tile<Out>& out) const;

 private:
  struct Block {
    Index first;
    Index width;
    std::vector<Index> inputs;
    std::vector<Scalar> factors;  // `width` of them per input
  };

  template <Index kWidth, class Out>
  static void apply_block(const Block& block, Tile<Scalar>& in, Tile<Out>& out);

  Index outputs_;
  std::vector<Block> blocks_;
};

}  // namespace gramfit
