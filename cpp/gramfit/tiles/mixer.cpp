#include "gramfit/tiles/mixer.h"

#include <array>

namespace gramfit {
namespace {

/// Double-double has no registers left for more than one output at a time.
template <class Scalar>
constexpr Index kBlockWidth = kIsDd<Scalar> ? 1 : 4;

}  // namespace

template <class Scalar>
Mixer<Scalar>::Mixer(const Matrix<Dd>& matrix, bool skip_zeros) : outputs_(matrix.cols()) {
  for (Index first = 0; first < outputs_; first += blocks_.back().width) {
    const Index width = outputs_ - first >= kBlockWidth<Scalar> ? kBlockWidth<Scalar> : 1;
    Block& block = blocks_.emplace_back(Block{.first = first, .width = width});
    for (Index i = 0; i < matrix.rows(); ++i) {
      const auto row = matrix.row(i).segment(first, width);
      if (skip_zeros && (row.array() == Dd(0.0)).all()) continue;
      block.inputs.push_back(i);
      for (const Dd factor : row) block.factors.push_back(static_cast<Scalar>(factor));
    }
  }
}

template <class Scalar>
template <Index kWidth, class Out>
void Mixer<Scalar>::apply_block(const Block& block, Tile<Scalar>& in, Tile<Out>& out) {
  constexpr Index kHeight = kWidth == 1 ? 4 : 2;  // vectors of rows
  for (Index i = 0; i < in.padded; i += kHeight * kLanes) {
    std::array<Pack<Scalar>, kWidth * kHeight> sums{};
    const Scalar* factors = block.factors.data();
    for (const Index input : block.inputs) {
      const auto column = in.column(input);
      for (Index w = 0; w < kWidth; ++w) {
        const Pack<Scalar> factor = broadcast(*factors++);
        for (Index h = 0; h < kHeight; ++h) {
          Pack<Scalar>& sum = sums[w * kHeight + h];
          sum = multiply_add(column[i + h * kLanes], factor, sum);
        }
      }
    }
    for (Index w = 0; w < kWidth; ++w) {
      const auto column = out.column(block.first + w);
      for (Index h = 0; h < kHeight; ++h)
        column.set(i + h * kLanes, static_cast<Pack<Out>>(sums[w * kHeight + h]));
    }
  }
}

template <class Scalar>
template <class Out>
void Mixer<Scalar>::apply(Tile<Scalar>& in, Tile<Out>& out) const {
  out.set_rows(in.rows);
  out.live = in.live;
  out.log_roots = in.log_roots;
  for (const Block& block : blocks_) {
    if (block.width == 1 && block.factors.size() == 1 && block.factors[0] == Scalar(1.0)) {
      const auto from = in.column(block.inputs[0]);
      const auto to = out.column(block.first);
      for (Index i = 0, end = in.padded; i < end; i += kLanes)
        to.set(i, static_cast<Pack<Out>>(from[i]));
    } else if (block.width == 1) {
      apply_block<1>(block, in, out);
    } else {
      apply_block<kBlockWidth<Scalar>>(block, in, out);
    }
  }
}

template class Mixer<double>;
template class Mixer<Dd>;
template void Mixer<double>::apply(Tile<double>&, Tile<double>&) const;
template void Mixer<Dd>::apply(Tile<Dd>&, Tile<double>&) const;
template void Mixer<Dd>::apply(Tile<Dd>&, Tile<Dd>&) const;

}  // namespace gramfit
