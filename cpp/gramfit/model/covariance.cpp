#include "gramfit/model/covariance.h"

#include <map>
#include <mutex>

#include "gramfit/gram/block_sums.h"
#include "gramfit/gram/rank.h"

namespace gramfit {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// A leverage this near to 1 cannot be told from it, given the error of a float64 factor.
constexpr double kLeastSlack = 1e-10;

/// A parameter leans on a row if that accounts for this much of its standard error.
constexpr double kLeastShare = 1e-7;

/// To some whitened columns, then the residual and the root weight.
Projection score_parts(const Solution& solution, Combination outputs, const Table& table,
                       Index target) {
  const Basis& basis = solution.basis;
  ResidualsOf targets(outputs.values.cols(), -1);
  targets.push_back(target);
  outputs.append(solution.fit_for_residuals() * Vector<Dd>::Unit(basis.targets(), target));
  outputs.append({Shifted<Dd>(Vector<Dd>::Unit(basis.terms->size(), 0)), 0});
  return {table, basis, outputs, targets};
}

/// Allows for leverage, in tiles of score_parts(). The squared norms of the q are the leverages. A
/// row of leverage 1 has a residual that says nothing, and is left out.
class Leverages {
 public:
  explicit Leverages(int power) : power_(power) {}

  /// Sets `out` to the root of e²/(1 − h)^power, with the sign of e. Any thread may call it.
  void adjust(Index start, const Eigen::Ref<const MatrixXd>& tile, ArrayXd& out) {
    const Index rank = tile.cols() - 2;
    ArrayXd& slack = out.setOnes(tile.rows());
    for (Index j = 0; j < rank && power_ > 0; ++j) slack -= tile.col(j).array().square();
    for (Index i = 0; slack.minCoeff() < kLeastSlack && slack.minCoeff(&i) < kLeastSlack;) {
      const std::scoped_lock lock(mutex_);
      lone_rows_[start + i] = tile.row(i).head(rank);
      slack[i] = kInfinity;
    }
    if (power_ == 1) slack = slack.sqrt();
    out = tile.col(rank).array() / slack;
  }

  /// Meat::lone
  [[nodiscard]] VectorXd lone() const {
    VectorXd sum = VectorXd::Zero(lone_rows_.empty() ? 0 : lone_rows_.begin()->second.size());
    for (const auto& [row, q] : lone_rows_) sum += generic_factor(row) * q;
    return sum;
  }

 private:
  int power_;
  std::map<Index, VectorXd> lone_rows_;
  std::mutex mutex_;
};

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
  solve_normal_equations(gram, objective, &covariance, workers);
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

Scores::Scores(const Solution& solution, const Covariance& classical, const Table& table,
               Index target)
    : solution_(solution),
      whitener_(classical.whitener()),
      table_(table),
      target_(target),
      rows_(table.rows),
      rank_(whitener_.values.cols()),
      projection_(score_parts(solution, whitener_, table, target)) {}

/// The Gram under the weights w²·e²/(1 − h)^power costs only its non-zeros. It is whitened after.
Meat Scores::in_blocks(const MatrixXd& whitener, int leverage_power, const Workers& workers) const {
  const Projection residuals =
      score_parts(solution_, {Shifted<Dd>(Matrix<Dd>(whitener.rows(), 0)), 0}, table_, target_);
  const Projection& parts = leverage_power > 0 ? projection_ : residuals;
  Leverages leverages(leverage_power);
  VectorXd weights(rows_);
  parts.sweep(table_.all(), workers, [&](Tasks&, auto each_tile) {
    ArrayXd adjusted;
    each_tile([&](Index start, const auto& tile) {
      leverages.adjust(start, tile, adjusted);
      weights.segment(start, tile.rows()) = (adjusted * tile.rightCols(1).array()).square();
    });
  });
  Table table = table_;
  table.weights = Field{.chunks = {{reinterpret_cast<const std::byte*>(weights.data()), 0, rows_,
                                    sizeof(double), 0}}};
  const BlockDesign design(table, {solution_.basis.terms, solution_.basis.axes});
  const auto make_filler = [&]() -> Filler<double> {
    return [&](Index start, Tile<double>& tile) {
      design.dense().fill(table.all().slice(start, kTileRows), tile);
    };
  };
  const MatrixXd sums =
      sum_blocks<double>(design, whitener.rows(), table.all(), make_filler, workers)
          .sums.products.leftCols(whitener.rows())
          .cast<double>();
  return {whitener.transpose() * (sums * whitener).eval(), leverages.lone()};
}

Meat Scores::independent(int leverage_power, const Workers& workers) const {
  if (!whitener_.cancels) {
    if (const auto unshifted = unshifted_outputs(table_, solution_.basis, whitener_)) {
      return in_blocks(unshifted->cast<double>(), leverage_power, workers);
    }
  }
  Leverages leverages(leverage_power);
  const auto make_filler = [&]() -> Filler<double> {
    return [&, evaluate = projection_.evaluator(kTileRows), adjusted = ArrayXd()](
               Index start, Tile<double>& out) mutable {
      const Rows part = Rows{.count = rows_}.slice(start, kTileRows);
      const auto tile = evaluate(part);
      leverages.adjust(start, tile, adjusted);
      out.set_rows(part.count);
      out.high.topRows(out.padded) = adjusted.matrix().asDiagonal() * tile.leftCols(rank_);
    };
  };
  const Products total = sum_products<double>(rows_, rank_, rank_, make_filler, workers);
  return {total.sums.products.cast<double>(), leverages.lone()};
}

/// Bartlett's weights 1 − l/(L + 1) are the overlaps of windows of L + 1 rows, so the meat is the
/// sum of the outer products of the moving sums, over L + 1. The cost does not grow with L.
Meat Scores::lagged(Index lags, const Workers& workers) const {
  MatrixXd recent = MatrixXd::Zero(rank_, lags + 1);
  VectorXd moving = VectorXd::Zero(rank_);
  MatrixXd pending(rank_, 4 * kTileRows);
  Matrix<Dd> total = Matrix<Dd>::Zero(rank_, rank_);
  Meat meat{.head = MatrixXd(rank_, lags)};
  Index seen = 0;
  const auto take = [&](Index, const auto& score) {
    if (seen < meat.head.cols()) meat.head.col(seen) = score;
    auto oldest = recent.col(seen % recent.cols());
    moving += score - oldest;
    oldest = score;
    pending.col(seen % pending.cols()) = moving;
    if (++seen % pending.cols() == 0) total += outer_sum(pending, {}).cast<Dd>();
  };
  for_each_score(projection_, rows_, rank_, workers, take);
  meat.head.conservativeResize(rank_, std::min(seen, lags));
  meat.tail.resizeLike(meat.head);
  for (Index l = 0; l < meat.tail.cols(); ++l) {
    meat.tail.col(l) = recent.col((seen - meat.tail.cols() + l) % recent.cols());
  }
  for (Index l = 0; l < lags; ++l) take(0, VectorXd::Zero(rank_));
  total += outer_sum(pending.leftCols(seen % pending.cols()), {}).cast<Dd>();
  meat.products = total.cast<double>() / static_cast<double>(lags + 1);
  return meat;
}

MatrixXd Scores::by_cluster(const FactorCodes& clusters, const Workers& workers) const {
  MatrixXd sums = large_matrix<double>(rank_ + 1, clusters.levels());
  sums.setZero();
  for_each_score(projection_, rows_, rank_, workers, [&](Index row, const auto& score) {
    for (Index f = 0; f < clusters.factors(); ++f) {
      double* sum = sums.col(clusters.starts[f] + clusters.codes[f][row]).data();
      for (Index j = 0; j < rank_; ++j) sum[j] += score[j];
      ++sum[rank_];
    }
  });
  return sums;
}

MatrixXd outer_sum(const Eigen::Ref<const MatrixXd>& scores, const Workers& workers) {
  const auto fill = [&](Index start, Tile<double>& tile) {
    tile.set_rows(std::min(kTileRows, scores.cols() - start));
    tile.high.topRows(tile.rows) = scores.middleCols(start, tile.rows).transpose();
    tile.high.middleRows(tile.rows, tile.padded - tile.rows).setZero();
  };
  return sum_products<double>(
             scores.cols(), scores.rows(), scores.rows(), [&] { return fill; }, workers)
      .sums.products.cast<double>();
}

Covariance robust_covariance(const Solution& solution, const Covariance& classical, Index target,
                             const Meat& meat, const Workers& workers) {
  const Basis& basis = solution.basis;
  Sums<Dd> sums{meat.products.cast<Dd>()};
  // Scores that cancel leave rounding errors in proportion to a typical residual.
  const double typical = scaled(solution.residual_norms[target], basis.target_exponent(target)) /
                         std::sqrt(solution.rows);
  sums.noise = std::sqrt(kUnit) * (sums.norms().array() + typical / 100);
  if (typical == 0)
    sums.products.setZero();  // a perfect fit's residuals are rounding in its coefficients
  Covariance covariance = classical;
  covariance.root = classical.root * cholesky_root(sums, workers).transpose();
  if (meat.lone.size() > 0) {
    add_unknown(covariance, classical, meat.lone, solution.gram->sums.norms()[0]);
  }
  return covariance;
}

std::pair<VectorXd, MatrixXd> whitened(const Solution& solution, Index target, bool centred,
                                       const Covariance& classical, const Covariance& robust) {
  return classical.whitener().visit([&]<class Scalar>(const Shifted<Scalar>& root) {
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
