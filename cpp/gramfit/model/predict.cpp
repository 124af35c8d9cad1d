#include "gramfit/model/predict.h"

#include "gramfit/tiles/survey.h"

namespace gramfit {
namespace {

template <class Scalar>
Projection::Reader make_reader(const Design& design, const Mixer<Scalar>& mixer, Index capacity) {
  return
      [&, in = Tile<Scalar>(capacity, design.columns()),
       out = Tile<double>(capacity, mixer.outputs())](Rows rows) mutable -> Eigen::Ref<MatrixXd> {
        design.fill(rows, in);
        mixer.apply(in, out);
        return out.high.topRows(out.padded);
      };
}

}  // namespace

Projection::Projection(const Table& table, const Basis& basis, const Matrix<Dd>& matrix,
                       bool precise, bool skip_zeros)
    : design_(table, basis), outputs_(matrix.cols()) {
  if (precise) {
    precise_.emplace(matrix, skip_zeros);
  } else {
    plain_.emplace(matrix, skip_zeros);
  }
}

Projection::Reader Projection::reader(Index capacity) const {
  return precise_ ? make_reader(design_, *precise_, capacity)
                  : make_reader(design_, plain_.value(), capacity);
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
