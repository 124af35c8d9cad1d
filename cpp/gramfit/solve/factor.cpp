#include "gramfit/solve/factor.h"

#include "gramfit/gram/cholesky.h"
#include "gramfit/solve/rounding.h"

namespace gramfit {
namespace {

VectorXd working_rounding(const System& system) {
  const std::optional<Sparse>& map = system.coordinates.to_gram;
  return map ? magnitudes(*map, system.rounding) : system.rounding;
}

/// v_j of an eliminated matrix, over the unknowns.
Matrix<Dd> shed_combination(const Matrix<Dd>& eliminated, Index j, Index unknowns) {
  Matrix<Dd> v = Vector<Dd>::Unit(unknowns, j);
  v.topRows(j) = eliminated.col(j).head(j);
  return v;
}

}  // namespace

std::optional<MatrixXd> quick_factor(const System& system, const Workers& workers) {
  const Index unknowns = system.unknowns();
  auto w = inverse_factor(system.sums(), unknowns, workers);
  if (!w) return w;
  // W errs by u times the inflation of the variances, and the standard errors inherit that. While
  // double-double costs little, do not give away what precise sums hold.
  const double most_inflation = system.gram.precise && unknowns <= 64 ? 1e3 : 1e5;
  const VectorXd variances = w->cwiseAbs2() * VectorXd::Ones(unknowns);
  const auto squares = system.sums().diagonal().head(unknowns).cast<double>();
  if (!(variances.cwiseProduct(squares).maxCoeff() <= most_inflation)) return std::nullopt;
  const double rounding = variances.dot(working_rounding(system).head(unknowns).cwiseAbs2());
  if (system.coordinates.objective.l2 == 0 && square(kRoundingMargin) * rounding > 1)
    return std::nullopt;
  return w;
}

Factor careful_factor(System& system, const Workers& workers) {
  const Index unknowns = system.unknowns();
  const bool penalised = system.coordinates.objective.l2 > 0;
  for (int round = 0; penalised && round < kMostMixings; ++round) {
    const auto change = weak_residuals(system.sums(), unknowns, workers);
    if (!change) break;
    system.substitute(*change);
  }

  Matrix<Dd> a = system.sums().topLeftCorner(unknowns, unknowns);
  const VectorXd rounding = working_rounding(system);
  const Sparse to_basis = system.coordinates.to_basis();
  std::optional<RoundingForm> form;
  const auto exceeds_rounding = [&](Index j) {
    if (penalised || a(j, j).high > square(kRoundingMargin) * combined_size(a, j, rounding))
      return true;
    if (!form) form.emplace(system.gram);
    return a(j, j).high > (*form)(times(to_basis, shed_combination(a, j, unknowns)).col(0));
  };
  std::vector<Index> independent;
  std::vector<Index> dependent;
  const auto usable = [&](Index j) {
    const bool counts = stands_out(a, j, system.noise) && exceeds_rounding(j);
    (counts ? independent : dependent).push_back(j);
    return counts;
  };
  eliminate(a, unknowns, usable, workers);

  Factor result{Matrix<Dd>(unknowns, independent.size()), Matrix<Dd>(unknowns, dependent.size()),
                VectorXd(dependent.size())};
  for (Index c = 0; const Index j : independent) {
    result.w.col(c++) = shed_combination(a, j, unknowns) * (Dd(1.0) / square_root(a(j, j)));
  }
  const VectorXd floor =
      system.noise + kResolution * magnitudes(to_basis, system.gram.unmixed_norms());
  for (Index c = 0; const Index j : dependent) {
    result.null.col(c) = shed_combination(a, j, unknowns);
    result.slack[c++] = 2 * std::sqrt(std::max(a(j, j).high, 0.0) + combined_size(a, j, floor));
  }
  return result;
}

std::vector<Index> sharpen_exact(Factor& factor, const System& system, const Matrix<Dd>& fits) {
  const Index unknowns = system.unknowns();
  const Matrix<Dd> gradients = times(system.sums(), fits);
  const Matrix<Dd> pulls = inner(factor.null, gradients.topRows(unknowns));
  const ArrayXd fit_noise = (system.noise.asDiagonal() * fits.cast<double>()).colwise().norm();
  const ArrayXd rss = fits.cwiseProduct(gradients).colwise().sum().cast<double>();
  const bool telling =
      (rss > static_cast<double>(system.gram.rows) * (1e6 * fit_noise).square()).any();
  const double distortion =
      (system.noise.head(unknowns).asDiagonal() * factor.w.cast<double>()).norm();
  std::vector<Index> exact;
  for (Index c = 0; c < factor.null.cols(); ++c) {
    const ArrayXd pull = pulls.row(c).cast<double>().cwiseAbs();
    if ((pull > factor.slack[c] * fit_noise).any()) continue;
    exact.push_back(c);
    if (telling) factor.slack[c] *= std::min(100 * distortion, 1.0);
  }
  return exact;
}

Factor factor(System& system, const Workers& workers) {
  const auto w = quick_factor(system, workers);
  if (!w) return careful_factor(system, workers);
  return {.w = w->cast<Dd>(), .null = Matrix<Dd>(system.unknowns(), 0)};
}

}  // namespace gramfit
