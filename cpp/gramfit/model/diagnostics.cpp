#include "gramfit/model/diagnostics.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "gramfit/tiles/projection.h"

namespace gramfit {
namespace {

template <class Scalar>
Contrasts contrasts_in(const Solution& solution, const Covariance& covariance, Index target,
                       const MatrixXd& restrictions, const VectorXd& values) {
  const Index count = restrictions.rows();
  const Index terms = restrictions.cols();
  // R·(raw coefficients, in the user's units but for 2^exponent), with a column per restriction.
  const auto restricted = [&](const Basis& basis, const Matrix<Scalar>& raw, int exponent) {
    const std::vector<int> exponents = basis.column_exponents();
    const Matrix<Scalar> factors = Matrix<Scalar>::NullaryExpr(terms, count, [&](Index t, Index r) {
      return scaled(Scalar(restrictions(r, t)), exponents[t] + exponent);
    });
    return times<Scalar>(raw.transpose(), factors);
  };
  const Basis& basis = solution.basis;
  const Matrix<Scalar> fit = map_coefficients(basis.to_raw<Scalar>(), solution.fit.as<Scalar>());
  Vector<Scalar> gaps =
      restricted(basis, fit.col(target), -basis.target(target).exponent).transpose();
  Matrix<Scalar> roots =
      restricted(covariance.basis,
                 times(covariance.basis.to_raw<Scalar>(), covariance.root.as<Scalar>(), terms),
                 covariance.basis.weight_exponent);

  // Modified Gram and Schmidt, on columns that are first brought to a size that can be squared.
  Contrasts result{VectorXd(count), VectorXd(count)};
  std::vector<Scalar> reciprocals(count);
  const Index rank = roots.rows();
  for (Index r = 0; r < count; ++r) {
    Scalar* column = roots.col(r).data();
    double largest = 0;
    for (Index c = 0; c < rank; ++c) largest = std::max(largest, std::abs(rounded(column[c])));
    const int unit = normalising_exponent(largest);
    for (Index c = 0; c < rank; ++c) column[c] = scaled(column[c], unit);
    gaps[r] = scaled(gaps[r] - Scalar(values[r]), unit);
    for (Index e = 0; e < r; ++e) {
      const Scalar overlap = dot(roots.col(e).data(), column, rank) * reciprocals[e];
      add_multiple(column, -overlap, roots.col(e).data(), rank);
      gaps[r] -= overlap * gaps[e];
    }
    const Scalar variance = dot(column, column, rank);
    reciprocals[r] = is_zero(variance) ? variance : Scalar(1.0) / variance;
    const bool unknown = std::ranges::any_of(covariance.undetermined,
                                             [&](Index t) { return restrictions(r, t) != 0; });
    result.gaps[r] = scaled(rounded(gaps[r]), -unit);
    result.errors[r] = unknown ? kNaN : scaled(std::sqrt(rounded(variance)), -unit);
  }
  return result;
}

}  // namespace

Contrasts contrasts(const Solution& solution, const Covariance& covariance, Index target,
                    const MatrixXd& restrictions, const VectorXd& values) {
  constexpr Index kMostBigProducts = 10'000'000;  // a third of a second
  const Index count = restrictions.rows();
  const bool big =
      !solution.basis.terms->linear() && count * count * restrictions.cols() <= kMostBigProducts;
  return big ? contrasts_in<Big>(solution, covariance, target, restrictions, values)
             : contrasts_in<Dd>(solution, covariance, target, restrictions, values);
}

Influence influence(const Solution& solution, const Covariance& classical, const Table& table,
                    const Workers& workers) {
  constexpr double kLeastOwnShare = 1e-10;  // 1 − h, below which a float64 factor cannot tell it
  const Basis& basis = solution.basis;
  const Index rank = classical.root.values.cols();
  const Index targets = basis.targets();
  const auto freedom = static_cast<double>(solution.rows - rank);
  Combination outputs = classical.root;
  outputs.append({Shifted<Dd>(Vector<Dd>::Unit(basis.terms->size(), 0)), 0});  // the root weight
  outputs.append(solution.fit_for_residuals());
  const Projection projection(table, basis, outputs, residuals_after(rank + 1, targets));
  // A merged basis may scale the weights although the table has none.
  const double missing_scale = table.weights ? 1 : scaled(1.0, basis.weight_exponent);

  const MatrixXd empty(table.rows, targets);
  Influence result{VectorXd(table.rows), empty, empty, empty};
  projection.sweep(table.all(), workers, [&](Tasks&, auto each_tile) {
    ArrayXd slack;
    ArrayXd internal;  // the residual over its standard error
    each_tile([&](Index start, auto tile) {
      tile *= missing_scale;
      const auto root = tile.col(rank).array();
      auto leverage = result.leverage.segment(start, tile.rows()).array();
      leverage = (root > 0).select(ArrayXd::Zero(tile.rows()), kNaN);
      for (Index j = 0; j < rank; ++j) leverage += tile.col(j).array().square();
      slack = (1 - leverage > kLeastOwnShare).select(1 - leverage, kNaN);
      for (Index k = 0; k < targets; ++k) {
        const auto part = [&](MatrixXd& all) { return all.col(k).segment(start, tile.rows()); };
        const auto weighed = tile.col(rank + 1 + k).array();
        const double sigma =
            scaled(solution.residual_norms[k], basis.target_exponent(k)) / std::sqrt(freedom);
        internal = weighed / (sigma * slack.sqrt());
        part(result.residuals) = weighed / root * scaled(1.0, -basis.target(k).exponent);
        part(result.studentized) =
            internal * ((freedom - 1) / (freedom - internal.square()).max(0.0)).sqrt();
        part(result.cooks) = internal.square() * leverage / (slack * static_cast<double>(rank));
      }
    });
  });
  if (freedom < 2) result.studentized.setConstant(kNaN);
  return result;
}

void slopes(const Solution& solution, Index feature, const Table& table, Eigen::Ref<MatrixXd> out,
            const Workers& workers) {
  const Basis& basis = solution.basis;
  const Terms& terms = *basis.terms;
  std::vector<Index> powers(terms.size());
  std::vector<Index> lower(terms.size());  // each term, with one factor of the feature less
  for (Index t = 1; t < terms.size(); ++t) {
    const auto [parent, f] = terms[t];
    powers[t] = powers[parent] + Index{f == feature};
    if (powers[t] > 0) lower[t] = f == feature ? parent : terms.product(lower[parent], f);
  }
  Combination derivative = solution.fit.visit([&]<class Scalar>(const Shifted<Scalar>& fit) {
    Shifted<Scalar> result(Matrix<Scalar>::Zero(fit.rows(), fit.cols()));
    for (Index t = 1; t < terms.size(); ++t) {
      for (Index k = 0; k < fit.cols() && powers[t] > 0; ++k) {
        result(lower[t], k) = fit(t, k) * static_cast<double>(powers[t]);
      }
    }
    return Combination(std::move(result), kInfinity);  // a slope may be far below its parts
  });
  const Projection projection(table, basis, derivative);
  projection.sweep(table.all(), workers, [&](Tasks&, auto each_tile) {
    each_tile([&](Index start, const auto& tile) {
      for (Index k = 0; k < tile.cols(); ++k) {
        out.col(k).segment(start, tile.rows()) =
            tile.col(k) * scaled(1.0, basis.axes[feature].exponent - basis.target(k).exponent);
      }
    });
  });
}

}  // namespace gramfit
