#include "gramfit/model/predict.h"

#include "gramfit/tiles/horner.h"
#include "gramfit/tiles/mixer.h"
#include "gramfit/tiles/survey.h"

namespace gramfit {
namespace {

/// `prepare` is Design::fill or Design::read, whichever leaves the tile as `product` needs it.
template <class Scalar, class Product>
auto reader_maker(void (Design::*prepare)(Rows, Tile<Scalar>&) const, Product product) {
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

Projection::Projection(const Table& table, const Basis& basis, const Matrix<Dd>& matrix,
                       bool precise, bool skip_zeros)
    : design_(table, basis), touched_(design_.columns()), outputs_(matrix.cols()) {
  const auto choose = [&]<class Scalar>(Scalar) {
    // Powers are worth forming if they are to be weighed, or if many outputs share them.
    if (basis.terms->linear() || basis.terms->interactions() || table.weighted() || outputs_ >= 4) {
      make_reader_ = reader_maker(&Design::fill<Scalar>, Mixer<Scalar>(matrix, skip_zeros));
    } else {
      make_reader_ = reader_maker(&Design::read<Scalar>, Horner<Scalar>(basis, matrix));
      touched_ = 1 + table.variables();
    }
  };
  precise ? choose(Dd{}) : choose(double{});
  if (outputs_ >= 8) return;

  // With few outputs the pass waits on memory. Transposing is quickest into the first cache, while
  // separate columns want long runs, and may fill the second.
  const bool transposes = std::ranges::any_of(table.features, [](const Field& field) {
    return field.width > 1 && !field.chunks.empty() &&
           field.chunks[0].row_stride != field.item_size;
  });
  const auto fitting = static_cast<std::size_t>((transposes ? 2560 : 65536) / touched_);
  tile_rows_ = std::clamp(static_cast<Index>(std::bit_floor(fitting)), kRowGroup, kTileRows);
}

bool predict(const Solution& solution, const Table& table, Eigen::Ref<MatrixXd> out,
             const Workers& workers) {
  const Basis& basis = solution.basis;
  const Projection projection(table, basis, solution.fits.topRows(basis.terms->size()),
                              solution.cancels, false);
  std::atomic<bool> finite = true;
  projection.sweep(table.rows, workers, [&](Tasks&, auto each_tile) {
    each_tile([&](Index start, const auto& tile) {
      for (Index k = 0; k < tile.cols(); ++k) {
        const auto [shift, exponent] = basis.target(k);
        auto y = out.col(k).segment(start, tile.rows()).array();
        y = tile.col(k).array() * scaled(1.0, -exponent) + shift;
        if ((y * 0).sum() != 0) finite = false;
      }
    });
  });
  return finite;
}

VectorXd residual_norms(const Solution& solution, const Table& table, const Workers& workers) {
  Basis basis = solution.basis;  // with the weights and residuals of these rows in range
  basis.weight_exponent = pilot_survey(table, table.all(), basis.terms).weight_exponent;
  const Projection projection(table, basis, solution.fits, solution.cancels, false);
  const auto extend = [](VectorXd& norms, Index k, double more) {
    norms[k] = std::hypot(norms[k], more);
  };
  VectorXd total = VectorXd::Zero(basis.targets());
  projection.sweep(table.rows, workers, [&](Tasks& tasks, auto each_tile) {
    VectorXd block = VectorXd::Zero(total.size());
    each_tile([&](Index, const auto& tile) {
      for (Index k = 0; k < block.size(); ++k) extend(block, k, tile.col(k).stableNorm());
    });
    tasks.in_order([&] {
      for (Index k = 0; k < total.size(); ++k) extend(total, k, block[k]);
    });
  });
  if (!total.allFinite()) check_values(table, table.all(), workers);
  for (Index k = 0; k < total.size(); ++k) {
    total[k] = scaled(total[k], -basis.target(k).exponent - basis.weight_exponent);
  }
  return total;
}

}  // namespace gramfit
