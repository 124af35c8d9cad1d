#include "gramfit/solve/perfect.h"

#include "gramfit/gram/exact_sums.h"

namespace gramfit {
namespace {

/// The float64 numbers that a target's raw coefficients would be if its fit were perfect. `size` is
/// the norm of the target.
std::optional<VectorXd> guess_coefficients(const System<Dd>& system, const Answer<Dd>& answer,
                                           Index k, double size) {
  // Far above what double-double leaves of a zero, and far below any term that y could show.
  constexpr double kNothing = 1e-20;
  const VectorXd errors = kSignificance * coefficient_errors(system, answer, k);
  VectorXd guess = answer.raw.col(k).cast<double>();
  for (Index t = 0; t < guess.size(); ++t) {
    if (std::abs(guess[t]) <= errors[t] + kNothing * size * answer.unit_errors[t]) guess[t] = 0;
    if (guess[t] != 0 && errors[t] > kUnit * std::abs(guess[t])) return std::nullopt;
  }
  return guess;
}

/// The constant, the terms that some guess uses, and those that they are products of.
std::vector<Index> terms_in_use(const Terms& terms, const MatrixXd& guesses) {
  std::vector<bool> needed(terms.size());
  std::vector<Index> used;
  for (Index t = terms.size() - 1; t >= 0; --t) {
    if (t > 0 && !needed[t] && !guesses.row(t).any()) continue;
    if (t > 0) needed[terms[t].parent] = needed[1 + terms[t].feature] = true;
    used.push_back(t);
  }
  std::ranges::reverse(used);
  return used;
}

}  // namespace

void prove_perfect_fits(const Passes& passes, const System<Dd>& system, Answer<Dd>& answer,
                        const Workers& workers) {
  std::vector<Index> targets;
  MatrixXd guesses;
  VectorXd norms;
  for (Index k = 0; k < answer.raw.cols(); ++k) {
    if (rounded(answer.rss[k]) > kSignificance * answer.noise[k]) continue;
    if (norms.size() == 0) norms = system.gram().norms();
    if (const auto guess = guess_coefficients(system, answer, k, norms[answer.raw.rows() + k])) {
      if (targets.empty()) guesses.setZero(guess->size(), answer.raw.cols());
      guesses.col(k) = *guess;
      targets.push_back(k);
    }
  }
  if (targets.empty()) return;
  Basis unshifted = system.gram().basis;
  for (Basis::Axis& axis : unshifted.axes) axis.shift = 0;
  const std::vector<Index> used = terms_in_use(*unshifted.terms, guesses);
  if (2 * std::ssize(used) > guesses.rows()) return;  // a proof would spare too little
  const Matrix<Big> x = guesses(used, Eigen::indexing::all).cast<Big>();

  // Most guesses are wrong by the rounding of y, which the first few rows show.
  const Design design(passes.table(), unshifted);
  for (const Rows rows : {passes.rows().slice(0, kTileRows), passes.rows()}) {
    const Sums<Big> sums = exact_sums(design, rows, used, workers);
    const VectorXd noise = sums.residual_noise(x);
    const VectorXd rss = sums.residual_squares(x).cast<double>();
    std::erase_if(targets, [&](Index k) { return !(rss[k] <= kSignificance * noise[k]); });
    if (targets.empty()) return;
  }
  answer.proven.resize(answer.raw.cols());
  for (const Index k : targets) {
    answer.raw.col(k) = guesses.col(k).cast<Dd>();
    answer.proven[k] = true;
  }
}

}  // namespace gramfit
