#include "gramfit/model/predict.h"

#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/scan.h"

namespace gramfit {
namespace {

/// Whether it applies, and gave finite predictions. Without the basis's scales they may overflow.
bool predict_linear(const Solution& solution, const Table& table, Eigen::Ref<MatrixXd> out,
                    const Workers& workers) {
  constexpr Index kMostTargets = 3;   // more are worth a tile that they share
  constexpr Index kBlockRows = 2048;  // whose predictions stay in the first cache
  constexpr Index kLeastBlockRows = 16;
  const Basis& basis = solution.basis;
  const Index features = basis.terms->features();
  if (!basis.terms->linear() || solution.fit.cancels || out.cols() > kMostTargets ||
      table.weighted() || !std::ranges::all_of(table.features, &Field::takes_linear_form)) {
    return false;
  }
  const auto factors = solution.params.bottomRows(features);
  const VectorXd shifts =
      VectorXd::NullaryExpr(features, [&](Index f) { return basis.axes[f].shift; });
  for (Index first = 0; const Field& field : table.features) {
    if (field.sparse && shifts.segment(first, field.width).any()) return false;  // it takes none
    first += field.width;
  }
  const Workers useful = workers.for_cycles(static_cast<double>(out.size() * (2 + features)) / 2);
  const Index block = std::clamp(round_up(table.rows / useful.threads, kLeastBlockRows),
                                 kLeastBlockRows, kBlockRows);
  std::atomic<bool> finite = true;
  for_each_task(useful, ceil_divide(table.rows, block), [&](Index task) {
    const Rows rows = table.all().slice(task * block, block);
    for (Index k = 0; k < out.cols(); ++k) {
      auto y = out.col(k).segment(rows.first, rows.count).array();
      y = scaled(solution.fit.values(0, k).high, -basis.target(k).exponent);
      LinearForm form{shifts.data(), factors.col(k).data()};
      for (const Field& field : table.features) {
        field.add_linear_form(rows, form, y.data());
        form = form.from(field.width);
      }
      y += basis.target(k).shift;
      if ((y * 0).sum() != 0) finite = false;
    }
  });
  return finite;
}

/// Parameters that are far from 1 may have lost digits to underflow.
bool in_range(const Basis& basis) {
  constexpr int kWidest = 300;
  return std::ranges::all_of(basis.axes,
                             [](Basis::Axis a) { return std::abs(a.exponent) < kWidest; });
}

}  // namespace

bool predict(const Solution& solution, const Table& table, Eigen::Ref<MatrixXd> out,
             const Workers& workers) {
  const Basis& basis = solution.basis;
  if (in_range(basis) && predict_linear(solution, table, out, workers)) return true;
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
  const Projection projection(table, basis, solution.fit_for_residuals(),
                              residuals_after(0, basis.targets()), false);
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
