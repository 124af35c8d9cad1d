#include "gramfit/model/covariance.h"

#include <map>
#include <mutex>

#include "gramfit/gram/accumulate.h"
#include "gramfit/gram/rank.h"
#include "gramfit/tiles/projection.h"

namespace gramfit {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// A leverage this near to 1 cannot be told from it, given the error of a float64 factor.
constexpr double kLeastSlack = 1e-10;

/// A parameter leans on a row if that accounts for this much of its standard error.
constexpr double kLeastShare = 1e-7;

// In what follows a tile holds whitened rows q, whose squared norms are the leverages, and then the
// residual and the root weight.

/// Σ e²/(1 − h)^power · q·qᵀ. A row of leverage 1 has a residual that says nothing: it is left out,
/// and `lone` becomes a generic combination of those rows' q.
Sums<Dd> independent_meat(const Projection& projection, Index rows, Index rank, int power,
                          VectorXd& lone, const Workers& workers) {
  std::map<Index, VectorXd> lone_rows;
  std::mutex mutex;
  const auto make_filler = [&]() -> Filler<double> {
    return [&, evaluate = projection.evaluator(kTileRows), slack = ArrayXd()](
               Index start, Tile<double>& out) mutable {
      const Rows part = Rows{.count = rows}.slice(start, kTileRows);
      const auto tile = evaluate(part);
      slack.setOnes(tile.rows());
      for (Index j = 0; j < rank && power > 0; ++j) slack -= tile.col(j).array().square();
      for (Index i = 0; slack.minCoeff() < kLeastSlack && slack.minCoeff(&i) < kLeastSlack;) {
        const std::scoped_lock lock(mutex);
        lone_rows[start + i] = tile.row(i).head(rank);
        slack[i] = kInfinity;
      }
      if (power == 1) slack = slack.sqrt();
      slack = tile.col(rank).array() / slack;
      out.set_rows(part.count);
      out.high.topRows(out.padded) = slack.matrix().asDiagonal() * tile.leftCols(rank);
    };
  };
  Sums<Dd> meat = sum_products<double>(rows, rank, rank, make_filler, workers).sums;
  if (!lone_rows.empty()) lone.setZero(rank);
  for (const auto& [row, q] : lone_rows) lone += generic_factor(row) * q;
  return meat;
}

/// Calls take(row, e·q) for each row with weight, in order.
template <class Take>
void for_each_score(const Projection& projection, Index rows, Index rank, const Workers& workers,
                    Take take) {
  projection.sweep({.count = rows}, workers, [&](Tasks& tasks, auto each_tile) {
    std::vector<std::pair<Index, RowMajor>> tiles;
    each_tile([&](Index start, auto tile) {
      for (Index j = 0; j < rank; ++j) tile.col(j).array() *= tile.col(rank).array();
      tiles.emplace_back(start, tile);
    });
    tasks.in_order([&] {
      for (const auto& [start, tile] : tiles) {
        for (Index i = 0; i < tile.rows(); ++i) {
          if (tile(i, rank + 1) != 0) take(start + i, tile.row(i).head(rank).transpose());
        }
      }
    });
  });
}

/// Σ s·sᵀ over the columns s of a matrix.
Sums<Dd> outer_sum(const Eigen::Ref<const MatrixXd>& scores, const Workers& workers) {
  const auto fill = [&](Index start, Tile<double>& tile) {
    tile.set_rows(std::min(kTileRows, scores.cols() - start));
    tile.high.topRows(tile.rows) = scores.middleCols(start, tile.rows).transpose();
    tile.high.middleRows(tile.rows, tile.padded - tile.rows).setZero();
  };
  return sum_products<double>(
             scores.cols(), scores.rows(), scores.rows(), [&] { return fill; }, workers)
      .sums;
}

Sums<Dd> cluster_meat(const Projection& projection, Index rank, std::span<const Index> clusters,
                      const Workers& workers) {
  MatrixXd sums = MatrixXd::Zero(rank, std::ranges::max(clusters) + 1);
  for_each_score(projection, std::ssize(clusters), rank, workers,
                 [&](Index row, const auto& score) { sums.col(clusters[row]) += score; });
  return outer_sum(sums, workers);
}

/// Bartlett's weights 1 − l/(L + 1) are the overlaps of windows of L + 1 rows, so the meat is the
/// sum of the outer products of the moving sums, over L + 1. The cost does not grow with L.
Sums<Dd> lagged_meat(const Projection& projection, Index rows, Index rank, Index lags,
                     const Workers& workers) {
  MatrixXd recent = MatrixXd::Zero(rank, lags + 1);
  VectorXd moving = VectorXd::Zero(rank);
  MatrixXd pending(rank, 4 * kTileRows);
  Sums<Dd> meat = Products(rank, rank).sums;
  Index seen = 0;
  const auto take = [&](Index, const auto& score) {
    auto oldest = recent.col(seen % recent.cols());
    moving += score - oldest;
    oldest = score;
    pending.col(seen % pending.cols()) = moving;
    if (++seen % pending.cols() == 0) meat.add(outer_sum(pending, {}));
  };
  for_each_score(projection, rows, rank, workers, take);
  for (Index l = 0; l < lags; ++l) take(0, VectorXd::Zero(rank));
  meat.add(outer_sum(pending.leftCols(seen % pending.cols()), {}));
  meat.products /= Dd(static_cast<double>(lags + 1));
  return meat;
}

/// Marks as unknown whatever leans on a direction in the whitened coordinates.
void add_unknown(Covariance& covariance, const Covariance& classical, const VectorXd& direction,
                 double root_weight) {
  const MatrixXd root = params_root(classical);
  const ArrayXd shares = (root * direction).cwiseQuotient(root.rowwise().stableNorm());
  for (Index t = 0; t < shares.size(); ++t) {
    if (std::abs(shares[t]) > kLeastShare) covariance.undetermined.push_back(t);
  }
  Combination probe = classical.root * (direction * (root_weight / kLeastShare)).cast<Dd>();
  probe.cancels = true;
  covariance.unknown.append(probe);
}

}  // namespace

Covariance classical_covariance(const std::shared_ptr<const Gram>& gram, const Objective& objective,
                                const Workers& workers) {
  Covariance covariance;
  solve_normal_equations(gram, objective, false, &covariance, workers);
  return covariance;
}

MatrixXd params_root(const Covariance& covariance) {
  const Basis& basis = covariance.basis;
  const std::vector<int> exponents = basis.column_exponents();
  MatrixXd root = covariance.root.visit([&]<class Scalar>(const Shifted<Scalar>& shifted) {
    const Matrix<Scalar> raw = times(basis.to_raw<Scalar>(), shifted, shifted.rows());
    return MatrixXd(MatrixXd::NullaryExpr(raw.rows(), raw.cols(), [&](Index t, Index c) {
      return rounded(scaled(raw(t, c), exponents[t] + basis.weight_exponent));
    }));
  });
  if (root.cols() == 0) root.setZero(root.rows(), 1);
  root(covariance.undetermined, Eigen::indexing::all).setConstant(kNaN);
  return root;
}

void prediction_errors(const Covariance& covariance, const Table& table, Eigen::Ref<VectorXd> out,
                       const Workers& workers) {
  const auto each_row = [&](const Combination& outputs, auto update) {
    Projection(table, covariance.basis, outputs)
        .sweep(table.all(), workers, [&](Tasks&, auto each) {
          each([&](Index start, const auto& tile) {
            update(out.segment(start, tile.rows()), tile);
          });
        });
  };
  each_row(covariance.root, [&](auto errors, const auto& tile) {
    errors.setZero();
    for (Index c = 0; c < tile.cols(); ++c) errors += tile.col(c).cwiseAbs2();
    errors = errors.cwiseSqrt() * scaled(1.0, covariance.basis.weight_exponent);
  });
  if (covariance.unknown.values.size() == 0) return;
  each_row(covariance.unknown, [&](auto errors, const auto& tile) {
    errors = (tile.array().abs() > 1).rowwise().any().select(kNaN, errors);
  });
}

Covariance robust_covariance(const Solution& solution, const Covariance& classical,
                             const Table& table, Index target, const Sandwich& sandwich,
                             const Workers& workers) {
  const Basis& basis = solution.basis;
  const Index rank = classical.root.values.cols();
  Combination outputs = classical.root;
  outputs.append(solution.fit_for_residuals() * Vector<Dd>::Unit(basis.targets(), target));
  outputs.append({Shifted<Dd>(Vector<Dd>::Unit(basis.terms->size(), 0)), 0});
  ResidualsOf targets(rank + 1, -1);
  targets[rank] = target;
  const Projection projection(table, basis, outputs, targets);

  VectorXd lone;
  Sums<Dd> meat =
      !sandwich.clusters.empty() ? cluster_meat(projection, rank, sandwich.clusters, workers)
      : sandwich.lags > 0
          ? lagged_meat(projection, table.rows, rank, sandwich.lags, workers)
          : independent_meat(projection, table.rows, rank, sandwich.leverage_power, lone, workers);
  // Scores that cancel leave rounding errors in proportion to a typical residual.
  const double typical = scaled(solution.residual_norms[target], basis.target_exponent(target)) /
                         std::sqrt(solution.rows);
  meat.noise = std::sqrt(kUnit) * (meat.norms().array() + typical / 100);
  if (typical == 0)
    meat.products.setZero();  // a perfect fit's residuals are rounding in its coefficients
  Covariance covariance = classical;
  covariance.root = classical.root * cholesky_root(meat, workers).transpose();
  if (lone.size() > 0) add_unknown(covariance, classical, lone, solution.gram->sums.norms()[0]);
  return covariance;
}

std::pair<VectorXd, MatrixXd> whitened(const Solution& solution, Index target, bool centred,
                                       const Covariance& classical, const Covariance& robust) {
  return classical.root.visit([&]<class Scalar>(const Shifted<Scalar>& root) {
    const Matrix<Scalar> duals = times(solution.gram->own_sums<Scalar>()->products, root);  // W⁻ᵀ
    Matrix<Scalar> fit = solution.fit.as<Scalar>().col(target);
    if (!centred) fit(0, 0) += solution.basis.target(target).offset();
    std::pair<VectorXd, MatrixXd> result(
        inner(duals, fit).template cast<double>(),
        inner(duals, robust.root.as<Scalar>()).template cast<double>());
    if (centred) {
      const VectorXd constant = duals.row(0).template cast<double>().normalized();
      result.first -= constant * constant.dot(result.first);
      result.second -= constant * (constant.transpose() * result.second);
    }
    return result;
  });
}

MatrixXd feature_root(const Gram& gram, bool intercept, const Workers& workers) {
  const Index terms = gram.terms();
  const Matrix<Dd> root = cholesky_root(gram.sums, workers);
  // The root's first row is all that the mean contributes.
  const Matrix<Dd> raw =
      times<Dd>(root.bottomRows(std::max<Index>(root.rows() - Index{intercept}, 0)),
                gram.basis.from_raw<Dd>(), terms);
  const std::vector<int> exponents = gram.basis.column_exponents();
  return MatrixXd::NullaryExpr(raw.rows(), terms - 1, [&](Index i, Index j) {
    return scaled(raw(i, j + 1).high, -exponents[j + 1] - gram.basis.weight_exponent);
  });
}

}  // namespace gramfit
