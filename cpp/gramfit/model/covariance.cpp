#include "gramfit/model/covariance.h"

#include <stdexcept>
#include <string>

#include "gramfit/gram/accumulate.h"
#include "gramfit/gram/cholesky.h"
#include "gramfit/model/predict.h"
#include "gramfit/solve/factor.h"

namespace gramfit {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// In what follows a tile holds whitened rows q, whose squared norms are the leverages, and then the
// residual and the root weight.

/// Σ e²/(1 − h)^power · q·qᵀ
Matrix<Dd> independent_meat(const Projection& projection, Index rows, Index rank, int power,
                            const Workers& workers) {
  const auto make_filler = [&]() -> Filler<double> {
    return [=, read = projection.reader(kTileRows), factors = ArrayXd()](
               Index start, Tile<double>& out) mutable {
      const Rows part = Rows{.count = rows}.slice(start, kTileRows);
      const auto tile = read(part);
      factors.setOnes(tile.rows());
      if (power > 0) {
        for (Index j = 0; j < rank; ++j) factors -= tile.col(j).array().square();
        if (Index row = 0; factors.minCoeff(&row) < 1e-10) {
          throw std::domain_error("HC2 and HC3 are undefined: row " + std::to_string(start + row) +
                                  " has leverage 1, so its residual says nothing; use HC0 or HC1");
        }
      }
      if (power == 1) factors = factors.sqrt();
      factors = tile.col(rank).array() / factors;
      out.set_rows(part.count);
      out.high.topRows(out.padded) = factors.matrix().asDiagonal() * tile.leftCols(rank);
    };
  };
  return sum_products<double>(rows, rank, make_filler, workers).sums;
}

/// Calls take(row, e·q) for each row with weight, in order.
template <class Take>
void for_each_score(const Projection& projection, Index rows, Index rank, const Workers& workers,
                    Take take) {
  projection.sweep(rows, workers, [&](Tasks& tasks, auto each_tile) {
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
Matrix<Dd> outer_sum(const Eigen::Ref<const MatrixXd>& scores, const Workers& workers) {
  const auto fill = [&](Index start, Tile<double>& tile) {
    tile.set_rows(std::min(kTileRows, scores.cols() - start));
    tile.high.topRows(tile.rows) = scores.middleCols(start, tile.rows).transpose();
    tile.high.middleRows(tile.rows, tile.padded - tile.rows).setZero();
  };
  return sum_products<double>(scores.cols(), scores.rows(), [&] { return fill; }, workers).sums;
}

Matrix<Dd> cluster_meat(const Projection& projection, Index rank, std::span<const Index> clusters,
                        const Workers& workers) {
  MatrixXd sums = MatrixXd::Zero(rank, std::ranges::max(clusters) + 1);
  for_each_score(projection, std::ssize(clusters), rank, workers,
                 [&](Index row, const auto& score) { sums.col(clusters[row]) += score; });
  return outer_sum(sums, workers);
}

/// Bartlett's weights 1 − l/(L + 1) are the overlaps of windows of L + 1 rows, so the meat is the
/// sum of the outer products of the moving sums, over L + 1. The cost does not grow with L.
Matrix<Dd> lagged_meat(const Projection& projection, Index rows, Index rank, Index lags,
                       const Workers& workers) {
  MatrixXd recent = MatrixXd::Zero(rank, lags + 1);
  VectorXd moving = VectorXd::Zero(rank);
  MatrixXd pending(rank, 4 * kTileRows);
  Matrix<Dd> meat = Matrix<Dd>::Zero(rank, rank);
  Index seen = 0;
  const auto take = [&](Index, const auto& score) {
    auto oldest = recent.col(seen % recent.cols());
    moving += score - oldest;
    oldest = score;
    pending.col(seen % pending.cols()) = moving;
    if (++seen % pending.cols() == 0) meat += outer_sum(pending, {});
  };
  for_each_score(projection, rows, rank, workers, take);
  for (Index l = 0; l < lags; ++l) take(0, VectorXd::Zero(rank));
  meat += outer_sum(pending.leftCols(seen % pending.cols()), {});
  return meat / Dd(static_cast<double>(lags + 1));
}

}  // namespace

MatrixXd Spread::params_root() const {
  const std::vector<int> exponents = basis.column_exponents();
  const Matrix<Dd> raw = times(basis.to_unshifted(), root);
  return MatrixXd::NullaryExpr(root.rows(), root.cols(), [&](Index t, Index c) {
    return scaled(raw(t, c).high, exponents[t] + basis.weight_exponent);
  });
}

void Spread::prediction_errors(const Table& table, Eigen::Ref<VectorXd> out,
                               const Workers& workers) const {
  Projection(table, basis, root, cancels).sweep(table.rows, workers, [&](Tasks&, auto each_tile) {
    each_tile([&](Index start, const auto& tile) {
      auto errors = out.segment(start, tile.rows());
      errors.setZero();
      for (Index c = 0; c < tile.cols(); ++c) errors += tile.col(c).cwiseAbs2();
      errors = errors.cwiseSqrt() * scaled(1.0, basis.weight_exponent);
    });
  });
}

Spread classical_spread(const Gram& gram, const Objective& objective, const Workers& workers) {
  System system(gram, objective);
  const Matrix<Dd> w = factor(system, workers).w;
  Spread spread{gram.basis, system.coordinates.in_basis(w).topRows(gram.terms())};
  const VectorXd norms = gram.unmixed_norms().head(gram.terms());
  for (Index c = 0; c < w.cols(); ++c) {
    const double parts = spread.root.col(c).cast<double>().cwiseProduct(norms).norm();
    spread.cancels = spread.cancels || parts > kMostCancellation;
  }
  return spread;
}

Spread robust_spread(const Solution& solution, const Spread& classical, const Table& table,
                     Index target, const Sandwich& sandwich, const Workers& workers) {
  const Basis& basis = solution.basis;
  const Index rank = classical.root.cols();
  Matrix<Dd> matrix = Matrix<Dd>::Zero(basis.columns(), rank + 2);
  matrix.topLeftCorner(classical.root.rows(), rank) = classical.root;
  matrix.col(rank) = solution.fits.col(target);
  matrix(0, rank + 1) = 1.0;
  const Projection projection(table, basis, matrix,
                              classical.cancels || residuals_cancel(solution));

  const Matrix<Dd> meat =
      !sandwich.clusters.empty() ? cluster_meat(projection, rank, sandwich.clusters, workers)
      : sandwich.lags > 0
          ? lagged_meat(projection, table.rows, rank, sandwich.lags, workers)
          : independent_meat(projection, table.rows, rank, sandwich.leverage_power, workers);
  const Matrix<Dd> root = root_of(meat, std::sqrt(kUnit) / 4 * column_norms(meat), workers);
  return {basis, times(classical.root, root.transpose()), classical.cancels};
}

std::pair<VectorXd, MatrixXd> whitened(const Solution& solution, Index target, bool intercept,
                                       const Spread& classical, const Spread& robust) {
  const Gram& gram = *solution.gram;
  const Sparse to_gram = gram.mixing ? inverse(*gram.mixing) : identity(gram.basis.columns());
  const Matrix<Dd> duals = times(gram.sums, times(to_gram, classical.root));  // W⁻¹ = Wᵀ·G
  Matrix<Dd> fit = solution.fits.col(target).head(gram.terms());
  // An intercept takes up the target's shift, and is left out of the test.
  if (!intercept) fit(0, 0) += gram.basis.target(target).offset();
  return {inner(duals, times(to_gram, fit)).cast<double>(),
          inner(duals, times(to_gram, robust.root)).cast<double>()};
}

MatrixXd feature_root(const Gram& gram, bool intercept, const Workers& workers) {
  const Index terms = gram.terms();
  const Matrix<Dd> root = root_of(gram.sums.topLeftCorner(terms, terms), gram.noise, workers);
  // The root's first row is all that the mean contributes.
  const Matrix<Dd> raw = times(root.bottomRows(root.rows() - (intercept ? 1 : 0)),
                               Sparse(gram.from_unshifted().topLeftCorner(terms, terms)));
  const std::vector<int> exponents = gram.basis.column_exponents();
  return MatrixXd::NullaryExpr(raw.rows(), terms - 1, [&](Index i, Index j) {
    return scaled(raw(i, j + 1).high, -exponents[j + 1] - gram.basis.weight_exponent);
  });
}

}  // namespace gramfit
