#include "gramfit/tiles/product.h"

#include <array>

namespace gramfit {
namespace {

/// Double-double has no registers left for more than one output at a time.
template <class Scalar>
constexpr Index kBlockWidth = kIsDd<Scalar> ? 1 : 4;

}  // namespace

template <class Scalar>
TileProduct<Scalar>::TileProduct(const Matrix<Dd>& matrix, const ResidualsOf& targets,
                                 bool skip_zeros)
    : outputs_(matrix.cols()) {
  const auto target = [&](Index j) { return j < std::ssize(targets) ? targets[j] : -1; };
  for (Index first = 0; first < outputs_; first += blocks_.back().width) {
    const Index width = outputs_ - first >= kBlockWidth<Scalar> ? kBlockWidth<Scalar> : 1;
    Block& block = blocks_.emplace_back(Block{.first = first, .width = width});
    block.inputs.reserve(skip_zeros ? 0 : matrix.rows() + width);
    block.factors.reserve(block.inputs.capacity() * width);
    const auto add_input = [&](Index input, auto factor) {
      block.inputs.push_back(input);
      for (Index j = first; j < first + width; ++j) {
        block.factors.push_back(static_cast<Scalar>(factor(j)));
      }
    };
    for (Index i = 0; i < matrix.rows(); ++i) {
      if (skip_zeros && (matrix.row(i).segment(first, width).array() == Dd(0.0)).all()) continue;
      add_input(i, [&](Index j) { return target(j) < 0 ? matrix(i, j) : -matrix(i, j); });
    }
    for (Index own = first; own < first + width; ++own) {
      if (target(own) < 0) continue;
      add_input(matrix.rows() + target(own), [&](Index j) { return j == own ? 1.0 : 0.0; });
    }
  }
}

template <class Scalar>
template <Index kWidth, class Out>
void TileProduct<Scalar>::apply_block(const Block& block, Tile<Scalar>& in, Tile<Out>& out,
                                      Index first) {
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
      const auto column = out.column(first + block.first + w);
      for (Index h = 0; h < kHeight; ++h)
        column.set(i + h * kLanes, static_cast<Pack<Out>>(sums[w * kHeight + h]));
    }
  }
}

template <class Scalar>
template <class Out>
void TileProduct<Scalar>::apply(Tile<Scalar>& in, Tile<Out>& out, Index first) const {
  out.set_rows(in.rows);
  out.live = in.live;
  out.log_roots = in.log_roots;
  for (const Block& block : blocks_) {
    block.width == 1 ? apply_block<1>(block, in, out, first)
                     : apply_block<kBlockWidth<Scalar>>(block, in, out, first);
  }
}

template class TileProduct<double>;
template class TileProduct<Dd>;
template void TileProduct<double>::apply(Tile<double>&, Tile<double>&, Index) const;
template void TileProduct<Dd>::apply(Tile<Dd>&, Tile<double>&, Index) const;
template void TileProduct<Dd>::apply(Tile<Dd>&, Tile<Dd>&, Index) const;

}  // namespace gramfit
