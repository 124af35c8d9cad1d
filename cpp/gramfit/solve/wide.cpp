#include "gramfit/solve/wide.h"

#include <stdexcept>
#include <string>

#include "gramfit/gram/accumulate.h"
#include "gramfit/gram/cholesky.h"
#include "gramfit/solve/null_space.h"
#include "gramfit/solve/rounding.h"
#include "gramfit/tiles/survey.h"

namespace gramfit {
namespace {

/// The design with one column per row of data, and `spare` more rows of zeros.
Matrix<Dd> transposed_design(const Design& design, Rows rows, Index spare, const Workers& workers) {
  Matrix<Dd> result(design.columns() + spare, rows.count);
  share(workers, ceil_divide(rows.count, kRowGroup), [&](Tasks& tasks) {
    Tile<Dd> tile(kRowGroup, design.columns());
    while (tasks.next()) {
      const Index first = tasks.index() * kRowGroup;
      design.fill(rows.slice(first, kRowGroup), tile);
      for (Index i = 0; i < tile.rows; ++i) {
        for (Index j = 0; j < tile.columns(); ++j)
          result(j, first + i) = {tile.high(i, j), tile.low(i, j)};
        result.col(first + i).tail(spare).setZero();
      }
    }
  });
  return result;
}

VectorXd norms_of_rows(const Matrix<Dd>& a) {
  VectorXd squares = VectorXd::Zero(a.rows());
  for (Index i = 0; i < a.cols(); ++i) squares += a.col(i).cast<double>().cwiseAbs2();
  return squares.cwiseSqrt();
}

/// The Gram of the columns of diag(factors)·a, where the factors are powers of two or zero.
Products products_of(const Matrix<Dd>& a, const VectorXd& factors, const Workers& workers) {
  const auto fill = [&](Index start, Tile<Dd>& tile) {
    tile.set_rows(std::min(kTileRows, a.rows() - start));
    for (Index j = 0; j < a.cols(); ++j) {
      const auto [high, low] = tile.column(j);
      for (Index i = 0; i < tile.rows; ++i) {
        high[i] = a(start + i, j).high * factors[start + i];
        low[i] = a(start + i, j).low * factors[start + i];
      }
      for (Index i = tile.rows; i < tile.padded; ++i) high[i] = low[i] = 0;
    }
  };
  return sum_products<Dd>(a.rows(), a.cols(), [&] { return fill; }, workers);
}

/// The vectors that the columns of `a` annihilate, each ending in a 1 at a dependent column. That
/// does not depend on the terms' units, so each is measured in the error that it may hold.
Matrix<Dd> dependent_rows(const Matrix<Dd>& a, const VectorXd& errors, const VectorXd& root_shares,
                          std::vector<Index>& dependent, const Workers& workers) {
  const VectorXd factors = errors.unaryExpr(
      [](double error) { return error > 0 ? scaled(1.0, normalising_exponent(error)) : 0.0; });
  Products products = products_of(a, factors, workers);
  const VectorXd noise = rounding_noise<Dd>(products, a.rows());
  const VectorXd rounding = root_shares * std::sqrt((errors.array() > 0).count());
  Matrix<Dd>& k = products.sums;
  const auto usable = [&](Index j) {
    if (stands_out(k, j, noise) && k(j, j).high > combined_size(k, j, rounding)) return true;
    dependent.push_back(j);
    return false;
  };
  eliminate(k, k.cols(), usable, workers);
  return Matrix<Dd>::NullaryExpr(k.rows(), std::ssize(dependent), [&](Index i, Index c) {
    return i < dependent[c] ? k(i, dependent[c]) : Dd(i == dependent[c] ? 1.0 : 0.0);
  });
}

/// The shortest x with (diag(factors)·a)ᵀ·x = y, given the Gram k of those columns. They are
/// independent or zero, and the zero ones are ignored.
Matrix<Dd> shortest_solution(Matrix<Dd> a, const VectorXd& factors, Matrix<Dd> k, Matrix<Dd> y,
                             double& error, const Workers& workers) {
  for (int round = 0; round < 2 * kMostMixings; ++round) {
    const auto change = weak_residuals(k, k.cols(), workers);
    if (!change) break;
    a = times(a, *change);
    y = times(Sparse(change->transpose()), y);
    k = products_of(a, factors, workers).sums;
  }
  const VectorXd noise = kResolution * column_norms(k);
  eliminate(k, k.cols(), [&](Index j) { return stands_out(k, j, noise); }, workers);
  Matrix<Dd> w = Matrix<Dd>::Zero(k.rows(), k.cols());
  for (Index j = 0; j < k.cols(); ++j) {
    if (noise[j] == 0) continue;
    error = std::max(error, combined_size(k, j, noise) / std::abs(k(j, j).high));
    if (!stands_out(k, j, noise)) continue;
    w.col(j).head(j) = k.col(j).head(j);
    w(j, j) = 1.0;
    w.col(j) /= square_root(k(j, j));
  }
  return factors.cast<Dd>().asDiagonal() * times(a, times(w, inner(w, y)));
}

void check_size(Index rows, Index terms) {
  if (rows <= kMaxGramTerms && rows * terms <= kMaxWideEntries) return;
  throw std::length_error(std::to_string(rows) + " rows of " + std::to_string(terms - 1) +
                          " terms are too many: with more terms than rows, the limits are " +
                          std::to_string(kMaxGramTerms) + " rows and " +
                          std::to_string(kMaxWideEntries) + " rows × terms");
}

}  // namespace

Solution solve_wide(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                    const Objective& objective, const Workers& workers) {
  check_size(rows.count, terms->size());
  check_values(table, rows, workers);
  // The norm is that of the raw coefficients, and only a linear model has the same after a shift.
  Solution solution{.basis = survey(table, rows, terms, workers)};
  Basis& basis = solution.basis;
  for (Index v = 0; v < basis.variables() && !(objective.intercept && terms->linear()); ++v) {
    Basis::Axis& axis = basis.axes[v];
    axis = {0, normalising_exponent(std::abs(axis.shift) + scaled(1.0, -axis.exponent))};
  }
  const Index size = terms->size();
  const Index targets = basis.targets();
  const Index spare = objective.l2 > 0 ? rows.count : 0;
  Matrix<Dd> a = transposed_design(Design(table, basis), rows, spare, workers);
  const Matrix<Dd> roots = a.row(0).transpose();
  const Dd weight = inner(roots, roots)(0, 0);
  solution.rows = (roots.array() != Dd(0.0)).count();
  require_rows(solution.rows);

  const VectorXd norms = norms_of_rows(a);
  Matrix<Dd> means = Matrix<Dd>::Zero(a.rows(), 1);
  if (objective.intercept) means = times(a, roots) / weight;
  for (Index i = 0; i < a.cols(); ++i)
    add_multiple(a.col(i).data(), -roots(i, 0), means.data(), a.rows());
  const VectorXd centred_norms = norms_of_rows(a);
  const Matrix<Dd> y = a.middleRows(size, targets).transpose();

  const std::vector<int> exponents = basis.column_exponents();
  const VectorXd rounding = table.feature_rounding();
  const int top = *std::min_element(exponents.begin() + 1, exponents.begin() + size);
  VectorXd errors = VectorXd::Zero(a.rows());
  VectorXd units = VectorXd::Zero(a.rows());  // the user's, times 2^top
  for (Index t = 1; t < size; ++t) {
    const Index f = (*terms)[t].feature;
    const double stored = rounding[f] * (norms[t] + std::abs(basis.axes[f].offset()) * norms[0]);
    if (centred_norms[t] <= stored + 1e4 * kUnitSquared * norms[t]) continue;  // a constant
    errors[t] = stored + kResolution * centred_norms[t];
    units[t] = scaled(1.0, std::max(top - exponents[t], -400));
  }
  std::vector<Index> dependent;
  const Matrix<Dd> null =
      dependent_rows(a, errors, roots.cast<double>() / norms[0], dependent, workers);
  solution.rank = rows.count - null.cols();

  Products products = products_of(a, units, workers);
  Matrix<Dd>& k = products.sums;
  solution.feature_root =
      root_of(k, rounding_noise<Dd>(products, a.rows()), workers).unaryExpr([&](Dd entry) {
        return scaled(entry.high, -top - basis.weight_exponent);
      });
  Matrix<Dd> reachable = y;
  project_out(null, 0, rows.count, reachable);
  const Dd ridge = scaled(square_root(Dd(objective.l2)), top + basis.weight_exponent);
  if (objective.l2 > 0) {  // ridge is the shortest solution once each row has a term of its own
    a.bottomRows(spare).diagonal().setConstant(ridge);
    units.tail(spare).setOnes();
    k.diagonal().array() += ridge * ridge;
  } else {
    for (const Index i : dependent) a.col(i).setZero(), k.row(i).setZero(), k.col(i).setZero();
  }
  double error = 0;
  const Matrix<Dd> x =
      shortest_solution(std::move(a), units, std::move(k), reachable, error, workers);
  solution.digits = digits_of(error);

  Matrix<Dd> residuals = y - reachable;
  if (objective.l2 > 0) residuals += ridge * x.bottomRows(spare);
  solution.fits = (units.cast<Dd>().asDiagonal() * x).topRows(basis.columns());
  solution.fits.bottomRows(targets).diagonal().setConstant(-1.0);
  solution.fits.row(0) = -inner(means.topRows(basis.columns()), solution.fits);
  solution.params = in_user_units(basis, times(basis.to_unshifted(), solution.fits));
  VectorXd sizes = norms.head(basis.columns());
  sizes.tail(targets) = centred_norms.segment(size, targets);
  solution.cancels = cancels(solution.fits, sizes);
  const auto in_units = [&](const Matrix<Dd>& columns) -> VectorXd {
    return VectorXd::NullaryExpr(targets, [&](Index t) {
      return scaled(columns.col(t).cast<double>().norm(),
                    -basis.target(t).exponent - basis.weight_exponent);
    });
  };
  solution.residual_norms = in_units(residuals);
  solution.total_norms = in_units(y);
  return solution;
}

}  // namespace gramfit
