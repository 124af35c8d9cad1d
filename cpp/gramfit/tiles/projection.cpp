#include "gramfit/tiles/projection.h"

#include "gramfit/tiles/horner.h"

namespace gramfit {
namespace {

/// With fewer outputs than these, powers are not worth forming, and the pass waits on memory.
constexpr Index kOutputsToSharePowers = 4;
constexpr Index kOutputsToHideMemory = 8;

/// The product in Big, row by row, on a tile as Design::read() leaves it.
struct BigProduct {
  const Design* design;
  Matrix<Big> matrix;
  ResidualsOf targets;

  [[nodiscard]] Index outputs() const { return matrix.cols(); }

  void apply(const Tile<Dd>& in, Tile<double>& out) const {
    out.set_rows(in.rows);
    out.high.setZero();
    for (Index i = 0; i < in.rows; ++i) {
      if (!design->is_finite(in, i)) {
        out.high.row(i).setConstant(kNaN);
        continue;
      }
      const Vector<Big> z = design->row<Big>(in, i);
      for (Index j = 0; j < outputs(); ++j) {
        const Big value = dot(z.data(), matrix.col(j).data(), matrix.rows());
        const bool residual = j < std::ssize(targets) && targets[j] >= 0;
        out.high(i, j) = rounded(residual ? z[matrix.rows() + targets[j]] - value : value);
      }
    }
  }
};

/// `prepare` is Design::fill or Design::read, whichever leaves the tile as `product` needs it.
template <class Scalar, class Product>
auto evaluator_maker(void (Design::*prepare)(Rows, Tile<Scalar>&) const, Product product) {
  return [prepare, product = std::move(product)](const Design& design, Index capacity) {
    return [&, in = Tile<Scalar>(capacity, design.columns()),
            out = Tile<double>(capacity, product.outputs())](
               Rows rows) mutable -> Eigen::Ref<MatrixXd> {
      (design.*prepare)(rows, in);
      product.apply(in, out);
      return out.high.topRows(out.padded);
    };
  };
}

}  // namespace

Projection::Projection(const Table& table, const Basis& basis, const Combination& outputs,
                       const ResidualsOf& targets, bool skip_zeros)
    : design_(table, basis), touched_(design_.columns()) {
  const Index count = outputs.values.cols();
  const auto choose = [&]<class Scalar>(Scalar) {
    if constexpr (kIsBig<Scalar>) {
      make_ = evaluator_maker(&Design::read<Dd>, BigProduct{&design_, outputs.exact, targets});
    } else if (basis.terms->linear() || basis.terms->interactions() || table.weighted() ||
               count >= kOutputsToSharePowers) {
      make_ = evaluator_maker(&Design::fill<Scalar>,
                              TileProduct<Scalar>(outputs.values, targets, skip_zeros));
    } else {
      make_ =
          evaluator_maker(&Design::read<Scalar>, Horner<Scalar>(basis, outputs.values, targets));
      touched_ = 1 + table.variables();
    }
    row_cycles_ =
        static_cast<double>(touched_) * (1 + kCycles<Scalar> * static_cast<double>(count));
  };
  outputs.needs_big() ? choose(Big{}) : outputs.cancels ? choose(Dd{}) : choose(double{});

  // Transposing is quickest into the first cache, while separate columns want long runs.
  const bool transposes = std::ranges::any_of(table.features, [](const Field& field) {
    return field.width > 1 && !field.chunks.empty() &&
           field.chunks[0].row_stride != field.item_size;
  });
  if (transposes && count < kOutputsToHideMemory) cache_ = RowBlocks::kFirstCache;
}

}  // namespace gramfit
