#include "gramfit/iterate/run.h"

namespace gramfit {

Monitor::Monitor(const Coordinates<Dd>& coordinates, const Schedule& schedule)
    : coordinates_(coordinates),
      schedule_(schedule),
      from_raw_(coordinates.from_raw()),
      exponents_(coordinates.basis().column_exponents()) {}

Working<double> Monitor::unknowns(const MatrixXd& params) const {
  const Raw<Dd> raw(Matrix<Dd>::NullaryExpr(params.rows(), params.cols(), [&](Index t, Index k) {
    return Dd(scaled(params(t, k), exponents_[params.rows() + k] - exponents_[t]));
  }));
  return Working<double>(map_coefficients(from_raw_, raw).cast<double>());
}

Solution Monitor::solution(const Working<double>& x) const {
  const Working<Dd> precise(x.cast<Dd>());
  return {coordinates_.basis(), coordinates_.shifted(precise), coordinates_.raw(precise), {}};
}

void Monitor::record(const Working<double>& x, const MatrixXd& gradient, double score,
                     double loss) {
  const MatrixXd params =
      in_user_units(coordinates_.basis(), coordinates_.raw(Working<Dd>(x.cast<Dd>())));
  const auto write = [row = run.steps / schedule_.record](auto& column, const auto& values) {
    column.resize(row * values.size());
    column.insert(column.end(), values.data(), values.data() + values.size());
  };
  write(run.params, params);
  write(run.gradient_norm2, std::array{gradient_norm2(gradient)});
  write(run.score, std::array{score});
  write(run.loss, std::array{loss});
}

/// By the chain rule, the gradient in the raw coefficients is from_rawᵀ·g.
double Monitor::gradient_norm2(const MatrixXd& gradient) const {
  if (schedule_.learning_rate) return gradient.squaredNorm();  // the unknowns are the parameters
  const Basis& basis = coordinates_.basis();
  double total = 0;
  for (Index k = 0; k < gradient.cols(); ++k) {
    for (Index t = 0; t < coordinates_.terms(); ++t) {
      if (coordinates_.held(t)) continue;
      double sum = 0;
      each_entry(from_raw_, t, [&](Index j, Dd value) { sum += value.high * gradient(j, k); });
      total +=
          square(scaled(sum, -exponents_[t] - basis.target_exponent(k) - basis.weight_exponent));
    }
  }
  return total;
}

Optimum::Optimum(const CertifiedGram& gram, const Objective& objective, const Workers& workers)
    : objective(objective),
      exact(solve_normal_equations(gram.shared(), objective, &covariance, workers)) {}

ArrayXd Optimum::root_loss(const Solution& solution) const {
  const Index penalised = solution.params.rows() - (objective.penalize_intercept ? 0 : 1);
  return ArrayXd::NullaryExpr(solution.params.cols(), [&](Index k) {
    const VectorXd penalty = std::sqrt(objective.l2) * solution.params.col(k).tail(penalised);
    return std::hypot(solution.residual_norms[k], penalty.blueNorm());
  });
}

MatrixXd Optimum::whitener(const Coordinates<Dd>& coordinates) const {
  const Matrix<Dd> w = times(coordinates.basis().from<Dd>(covariance.basis), covariance.root.values,
                             coordinates.terms());
  return MatrixXd::NullaryExpr(coordinates.unknowns, w.cols(),
                               [&](Index i, Index j) { return w(coordinates.term_of(i), j).high; });
}

/// If x* is the optimum for y, then x is one for y − A·(x* − x), and the exact solver finds the
/// shortest of those.
void Optimum::shorten(Solution& solution, const Workers& workers) const {
  if (exact.undetermined.empty() || objective.l2 > 0) return;
  const Shifted<Dd> gap(exact.fit.values - solution.fit.values);
  const auto moved = std::make_shared<Gram>(*exact.gram);
  moved->set_exact(moved->own_sums<Big>()->transformed(baseline_map<Big>(gap, 1)));
  Solution shortest = solve_normal_equations(moved, objective, nullptr, workers);
  solution.fit = std::move(shortest.fit);
  solution.params = std::move(shortest.params);
  solution.undetermined = exact.undetermined;
}

}  // namespace gramfit
