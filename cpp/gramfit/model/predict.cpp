#include "gramfit/model/predict.h"

#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/scan.h"

namespace gramfit {

bool predict(const Solution& solution, const Table& table, Eigen::Ref<MatrixXd> out,
             const Workers& workers) {
  const Basis& basis = solution.basis;
  const Projection projection(table, basis, solution.fit, {}, false);
  std::atomic<bool> finite = true;
  projection.sweep(table.all(), workers, [&](Tasks&, auto each_tile) {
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

VectorXd residual_norms(const Solution& solution, const Table& table, Rows rows,
                        const Workers& workers) {
  Basis basis = solution.basis;  // with the weights of these rows in range
  basis.weight_exponent =
      table.weights ? sampled_basis(table, rows, basis.terms, workers).weight_exponent : 0;
  const Projection projection(table, basis, solution.fit, residuals_after(0, basis.targets()),
                              false);
  const auto extend = [](VectorXd& norms, const auto& more) {
    norms = norms.binaryExpr(more, [](double a, double b) { return std::hypot(a, b); });
  };
  Reduction<VectorXd> parts(projection.blocks(rows).count());
  projection.sweep(rows, workers, [&](Tasks& tasks, auto each_tile) {
    VectorXd block = VectorXd::Zero(basis.targets());
    each_tile(
        [&](Index, const auto& tile) { extend(block, tile.colwise().stableNorm().transpose()); });
    parts.add(tasks.index(), std::move(block), extend);
  });
  VectorXd total = parts.take();
  if (!total.allFinite()) check_values(table, rows, workers);
  for (Index k = 0; k < total.size(); ++k) total[k] = scaled(total[k], -basis.target_exponent(k));
  return total;
}

}  // namespace gramfit
