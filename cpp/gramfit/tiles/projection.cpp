#include "gramfit/tiles/projection.h"

#include "gramfit/tiles/block_design.h"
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

/// The product for a design in two blocks. `by_term` has a column of outputs for each term.
template <class Scalar>
auto block_evaluator_maker(std::shared_ptr<const BlockDesign> blocks, const Matrix<Dd>& matrix,
                           const ResidualsOf& targets, bool skip_zeros) {
  const auto dense = std::span(blocks->columns()).first(blocks->dense().basis().terms->size());
  TileProduct<Scalar> product(matrix(dense, Eigen::indexing::all), targets, skip_zeros);
  Matrix<Scalar> by_term = matrix.transpose().cast<Scalar>();
  for (Index j = 0; j < std::ssize(targets); ++j) {
    if (targets[j] >= 0) by_term.row(j) *= Scalar(-1.0);
  }
  return [blocks = std::move(blocks), product = std::move(product), by_term = std::move(by_term)](
             const Design&, Index capacity) {
    return [&, in = Tile<Scalar>(capacity, blocks->dense().columns()),
            out = Tile<Scalar>(capacity, by_term.rows()), nonzeros = NonZeros(blocks->split()),
            entries = std::vector<Entry<Scalar>>()](Rows rows) mutable -> Eigen::Ref<MatrixXd> {
      blocks->dense().fill(rows, in);
      product.apply(in, out);
      blocks->list(rows, nonzeros, [&](Index i, Index j) { return in.at(i, j); }, entries);
      for (const auto& [term, i, value] : entries) {
        for (Index j = 0; j < by_term.rows(); ++j) {
          out.set(i, j, multiply_add(value, by_term(j, term), out.at(i, j)));
        }
      }
      return out.high.topRows(out.padded);
    };
  };
}

}  // namespace

std::optional<Matrix<Dd>> unshifted_outputs(const Table& table, const Basis& basis,
                                            const Combination& outputs) {
  constexpr double kMostOffset = 4;  // in the units of the basis, in which the values are about 1
  if (outputs.needs_big() || !has_sparse_block(table)) return std::nullopt;
  const Basis unshifted = SplitTable(table).unshifted(basis);
  double offset = 0;
  for (Index v = 0; v < basis.variables(); ++v) {
    offset = std::max(offset, std::abs(basis.axes[v].offset() - unshifted.axes[v].offset()));
  }
  if (offset > kMostOffset) return std::nullopt;
  if (offset == 0) return outputs.values;
  return times(unshifted.from<Dd>(basis), outputs.values, outputs.values.rows());
}

Projection::Projection(const Table& table, const Basis& basis, const Combination& outputs,
                       const ResidualsOf& targets, bool skip_zeros)
    : design_(table, basis), touched_(design_.columns()) {
  const Index count = outputs.values.cols();
  const auto unshifted = unshifted_outputs(table, basis, outputs);
  const auto choose = [&]<class Scalar>(Scalar) {
    if constexpr (kIsBig<Scalar>) {
      make_ = evaluator_maker(&Design::read<Dd>, BigProduct{&design_, outputs.exact, targets});
    } else if (unshifted) {
      const auto blocks = std::make_shared<const BlockDesign>(table, basis);
      touched_ = blocks->dense().columns() + static_cast<Index>(4 * blocks->split().per_row);
      make_ = block_evaluator_maker<Scalar>(blocks, *unshifted, targets, skip_zeros);
    } else if (basis.terms->linear() || basis.terms->interactions() || table.weighted() ||
               table.absorbed || count >= kOutputsToSharePowers) {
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
  const bool big = outputs.needs_big() && !table.absorbed;  // whose effects have fewer digits
  const bool cancels = outputs.cancels || (table.absorbed && table.absorbed->low != nullptr);
  big ? choose(Big{}) : cancels ? choose(Dd{}) : choose(double{});

  // Transposing is quickest into the first cache, while separate columns want long runs.
  const bool transposes = std::ranges::any_of(table.features, [](const Field& field) {
    return field.width > 1 && !field.chunks.empty() &&
           field.chunks[0].row_stride != field.item_size;
  });
  if (transposes && count < kOutputsToHideMemory) cache_ = RowBlocks::kFirstCache;
}

}  // namespace gramfit
