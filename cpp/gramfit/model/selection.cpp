#include "gramfit/model/selection.h"

#include <numeric>

#include "gramfit/model/predict.h"
#include "gramfit/solve/active_set.h"
#include "gramfit/solve/exact.h"

namespace gramfit {

MatrixXd held_out_norms(const std::shared_ptr<const Gram>& train, const Gram& test,
                        const Objective& objective, std::span<const double> l2s,
                        std::span<const double> l1s, const Workers& workers) {
  Gram aligned = test;
  const Sparse map = aligned.align(train->basis);
  std::vector<Index> path(l1s.size());  // from the sparsest fit to the fullest
  std::iota(path.begin(), path.end(), 0);
  std::ranges::sort(path, std::greater(), [&](Index i) { return l1s[i]; });

  MatrixXd norms(train->basis.targets(), l2s.size() * l1s.size());
  const double cycles =
      static_cast<double>(norms.cols()) * 100 * static_cast<double>(train->sums.size());
  for_each_task(workers.for_cycles(cycles), std::ssize(l2s), [&](Index task) {
    const Workers within = l2s.size() == 1 ? workers : Workers{};
    Objective ridge = objective;
    ridge.l2 = l2s[task];
    std::optional<ActiveSet> active;
    for (const Index i : path) {
      const bool smooth = l1s[i] == 0 && !objective.positive;
      if (!smooth && !active) active.emplace(train, ridge);
      const Solution solution =
          smooth ? solve(train, ridge, within) : active->solve(l1s[i], within);
      norms.col(task * std::ssize(l1s) + i) = aligned.residual_norms(times(map, solution.fits));
    }
  });
  return norms;
}

void leave_one_out(const Solution& reference, const Spread& spread, const RidgePath& path,
                   const Table& table, Eigen::Ref<MatrixXd> out, const Workers& workers) {
  const Basis& basis = reference.basis;
  const Index rank = path.rotation.cols();
  const Index targets = basis.targets();
  Matrix<Dd> matrix = Matrix<Dd>::Zero(basis.columns(), rank + targets);
  matrix.topLeftCorner(spread.root.rows(), rank) =
      times(spread.root, Matrix<Dd>(path.rotation.cast<Dd>()));
  matrix.rightCols(targets) = reference.fits;
  if (!table.weights) matrix *= Dd(scaled(1.0, basis.weight_exponent));  // as weights of 1 would
  const Projection projection(table, basis, matrix, spread.cancels || residuals_cancel(reference));

  projection.sweep(table.rows, workers, [&](Tasks&, auto each_tile) {
    MatrixXd residuals;
    MatrixXd leverages;
    each_tile([&](Index start, auto tile) {
      auto q = tile.leftCols(rank);
      auto errors = out.middleRows(start, tile.rows()).array();
      errors.setZero();
      for (Index k = 0; k < targets; ++k) {
        const double unit = scaled(1.0, -basis.target(k).exponent - basis.weight_exponent);
        residuals.noalias() = q * path.moves[k];
        errors += (residuals.colwise() + unit * tile.col(rank + k)).array().square();
      }
      q = q.cwiseAbs2();
      leverages.noalias() = q * path.shrinkage;
      // A row that alone determines its own fit cannot be predicted from the others.
      for (Index l = 0; l < errors.cols(); ++l) {
        for (Index i = 0; i < errors.rows(); ++i) {
          const double spare = 1 - leverages(i, l);
          const double error = errors(i, l) / (square(spare) * static_cast<double>(targets));
          errors(i, l) = spare > 1e-13 ? error : kInfinity;
        }
      }
    });
  });
}

}  // namespace gramfit
