#include "gramfit/model/leave_one_out.h"

#include <Eigen/Eigenvalues>

#include "gramfit/gram/passes.h"
#include "gramfit/model/covariance.h"
#include "gramfit/solve/error.h"
#include "gramfit/solve/wide.h"
#include "gramfit/tiles/projection.h"

namespace gramfit {
namespace {

/// Below this, 1 − h has lost too many digits in float64, and the row is taken again in more.
constexpr double kLeastRoughSlack = 1e-3;

/// Ridge fits near a reference one. With (AᵀA + λ₀D)⁻¹ = R·Rᵀ and RᵀDR = U·diag(μ)·Uᵀ, the inverse
/// at λ₀ + δ is RU·diag(1/(1 + δμ))·(RU)ᵀ. So for a whitened row q, fit l has the leverage Σ
/// q_j²·shrinkage(j, l), and its residual differs by q·moves.
struct RidgePath {
  Combination root;  ///< R·U
  MatrixXd shrinkage;
  std::vector<MatrixXd> moves;  ///< per target, in the user's units
};

/// Takes in as many of the penalties as it can serve: at least the first, which is the reference's.
RidgePath ridge_path(const Solution& reference, const Covariance& covariance,
                     std::span<const double> l2s) {
  constexpr double kReach = 1e4;        // of δμ, up to which the rounding of μ does not matter
  constexpr double kEigenPasses = 100;  // over as many rows as terms, that an eigensolver is worth
  const Index rank = covariance.root.values.cols();
  const Index targets = reference.params.cols();
  const double passes = static_cast<double>(l2s.size()) * (2 + 1.0 * reference.rows / (rank + 1));
  if (l2s.size() == 1 || rank == 0 || !reference.undetermined.empty() || passes < kEigenPasses) {
    return {covariance.root, MatrixXd::Ones(rank, 1), {}};
  }
  const Index slopes = reference.params.rows() - 1;
  const MatrixXd root = params_root(covariance).bottomRows(slopes);
  const Eigen::SelfAdjointEigenSolver<MatrixXd> eigen(root.transpose() * root);
  const VectorXd& curvatures = eigen.eigenvalues();
  Index count = 1;
  while (count < std::ssize(l2s) && (l2s[count] - l2s[0]) * curvatures.maxCoeff() <= kReach)
    ++count;
  if (count == 1) return {covariance.root, MatrixXd::Ones(rank, 1), {}};
  const VectorXd steps = ArrayXd::Map(l2s.data(), count) - l2s[0];
  RidgePath path{covariance.root * eigen.eigenvectors().cast<Dd>(),
                 (1 + (curvatures * steps.transpose()).array()).inverse()};
  const MatrixXd pulls =
      eigen.eigenvectors().transpose() * (root.transpose() * reference.params.bottomRows(slopes));
  for (Index k = 0; k < targets; ++k) {
    path.moves.emplace_back(pulls.col(k).asDiagonal() * path.shrinkage * steps.asDiagonal());
  }
  return path;
}

/// One pass for all the path's penalties. Rows whose leverage is too near to 1 get NaN.
void sweep_path(const Solution& reference, const RidgePath& path, const Table& table, LeftOut out,
                const Workers& workers) {
  const Basis& basis = reference.basis;
  const Index rank = path.shrinkage.rows();
  const Index targets = basis.targets();
  Combination outputs = path.root;
  outputs.append(reference.fit_for_residuals());
  const Projection projection(table, basis, outputs, residuals_after(rank, targets));
  // A merged basis may scale the weights although the table has none.
  const double missing_scale = table.weights ? 1 : scaled(1.0, basis.weight_exponent);
  projection.sweep(table.all(), workers, [&](Tasks&, auto each_tile) {
    MatrixXd residuals;
    Eigen::ArrayXXd slack;
    each_tile([&](Index start, auto tile) {
      tile *= missing_scale;
      auto q = tile.leftCols(rank);
      auto errors = out.errors.middleRows(start, tile.rows()).array();
      auto each = out.residuals.middleRows(start, tile.rows()).array();
      errors.setZero();
      for (Index k = 0; k < targets; ++k) {
        residuals = (scaled(1.0, -basis.target_exponent(k)) * tile.col(rank + k))
                        .replicate(1, errors.cols());
        if (!path.moves.empty()) residuals.noalias() += q * path.moves[k];
        errors += residuals.array().square();
        for (Index j = k; j < each.cols(); j += targets) each.col(j) = residuals.col(j / targets);
      }
      q = q.cwiseAbs2();
      slack = 1 - (q * path.shrinkage).array();
      for (Index j = 0; j < each.cols(); ++j) each.col(j) /= slack.col(j / targets);
      errors /= slack.square() * static_cast<double>(targets);
      if (!(slack.minCoeff() > kLeastRoughSlack))
        errors = (slack > kLeastRoughSlack).select(errors, kNaN);
    });
  });
}

/// Fills in the errors that are NaN, where Scalar can tell them to the promised digits; if `final`,
/// it takes the rest for rows of leverage 1. `rank` is that of the fit, with its intercept.
template <class Scalar>
void take_again(const Gram& gram, const Objective& objective, Index rank, const Table& table,
                bool final, LeftOut out, const Workers& workers) {
  const System<Scalar> system(gram, objective);
  const Sums<Scalar>& sums = system.sums();
  const Factor<Scalar> factor = system.factor(workers);
  if (factor.w.cols() != rank && !final) return;
  const Working<Scalar> x(refined_solution(sums, factor.w, 2));
  const Shifted<Scalar> fit = system.coordinates.shifted(x);
  const Shifted<Scalar> root = system.coordinates.shifted_directions(factor.w);
  const double distortion = factor.variances().dot(sums.noise.head(sums.terms()).cwiseAbs2());
  const VectorXd fit_errors = (distortion * sums.residual_noise(x)).cwiseSqrt();
  const Design design(table, gram.basis);
  std::vector<Index> rows;
  for (Index i = 0; i < out.errors.rows(); ++i) {
    if (std::isnan(out.errors(i, 0))) rows.push_back(i);
  }
  const double cycles = kCycles<Scalar> * static_cast<double>(std::ssize(rows) * root.size());
  for_each_task(workers.for_cycles(cycles), std::ssize(rows), [&](Index task) {
    Tile<Dd> tile(1, design.columns());
    design.read({rows[task], 1}, tile);
    const Vector<Scalar> row = design.row<Scalar>(tile, 0);
    const Matrix<Scalar> z = row.head(gram.terms());
    const Matrix<Scalar> q = inner(root, z);
    const double slack = rounded(Scalar(1.0) - inner(q, q)(0, 0));
    ArrayXd residuals = (row.tail(fit.cols()) - inner(fit, z)).template cast<double>();
    if (!final && (slack * kWantedError < distortion ||
                   (residuals.abs() * kWantedError < fit_errors.array()).any())) {
      return;
    }
    for (Index k = 0; k < fit.cols(); ++k) {
      residuals[k] = scaled(residuals[k] / slack, -gram.basis.target_exponent(k));
    }
    const double least = kSignificance * distortion + square(kNegligible);
    if (!(slack > least)) residuals.setConstant(kInfinity);
    out.errors(rows[task], 0) = residuals.square().mean();
    out.residuals.row(rows[task]) = residuals.head(out.targets()).transpose();
  });
}

void leave_one_out(const Table& table, const CertifiedGram& gram, Objective objective,
                   std::span<const double> l2s, LeftOut out, const Workers& workers) {
  std::optional<Passes> precise;  // a certificate's errors are too large beside a small 1 − h
  for (Index first = 0; first < std::ssize(l2s);) {
    objective.l2 = l2s[first];
    Covariance covariance;
    const Solution reference =
        solve_normal_equations(gram.shared(), objective, &covariance, workers);
    const RidgePath path = ridge_path(reference, covariance, l2s.subspan(first));
    const Index rank = path.shrinkage.rows();
    sweep_path(reference, path, table, out.fits(first, path.shrinkage.cols()), workers);
    for (const Index end = first + path.shrinkage.cols(); first < end; ++first) {
      objective.l2 = l2s[first];
      while (out.errors.col(first).hasNaN()) {
        if (!precise) {
          precise.emplace(table, table.all(), gram->basis.terms, workers, Precision::kDoubleDouble);
        }
        const Gram& sums = *precise->gram;
        const bool big_affordable = sums.terms() <= kMaxBigTerms;
        take_again<Dd>(sums, objective, rank, table, !big_affordable, out.fits(first, 1), workers);
        if (!out.errors.col(first).hasNaN() || precise->refine()) continue;
        take_again<Big>(sums, objective, rank, table, true, out.fits(first, 1), workers);
      }
    }
  }
}

}  // namespace

std::optional<CertifiedGram> leave_one_out(const Table& table, const Grid& grid, LeftOut out,
                                           const Workers& workers) {
  const Index count = std::ssize(grid.l2s);
  std::optional<CertifiedGram> whole;
  if (!is_wide(table.rows, *grid.widest)) whole.emplace(table, table.all(), grid.widest, workers);
  for (Index first = 0; const auto& terms : grid.models) {
    const Table rows = table_for(*terms, table);
    // Without a penalty, the rows' cross-products tell nothing of the leverages.
    const Index tall = is_wide(table.rows, *terms) ? std::ranges::count(grid.l2s, 0.0) : count;
    if (tall > 0) {
      leave_one_out(rows,
                    whole ? CertifiedGram(std::array{*whole}, terms, workers)
                          : CertifiedGram(rows, rows.all(), terms, workers),
                    grid.objective, std::span(grid.l2s).first(tall), out.fits(first, tall),
                    workers);
    }
    if (tall < count) {
      WideSolver wide(rows, rows.all(), terms, grid.objective.intercept, workers);
      for (Index l = tall; l < count; ++l) {
        const MatrixXd residuals = wide.leave_one_out(grid.l2s[l], table.rows, workers);
        out.errors.col(first + l) = residuals.cwiseAbs2().rowwise().mean();
        out.fits(first + l, 1).residuals = residuals.leftCols(out.targets());
      }
    }
    first += count;
  }
  return whole;
}

}  // namespace gramfit
