#include <stdexcept>

#include "gramfit/iterate/solvers.h"
#include "gramfit/solve/system.h"

namespace gramfit {
namespace {

/// The loss ½·xᵀAx − qᵀx, with a column of x and q for each target.
struct Quadratic {
  MatrixXd a, q;

  void gradient(const Working<double>& x, MatrixXd& g) const {
    g = -q;
    for (Index k = 0; k < x.cols(); ++k) g.col(k).noalias() += a * x.col(k);
  }
};

void fixed_rate_descent(const Quadratic& loss, double rate, Working<double>& x, auto goes_on) {
  MatrixXd g;
  for (loss.gradient(x, g); goes_on(g); loss.gradient(x, g)) x -= rate * g;
}

/// Nesterov's method: a gradient step, and then on along the line from the previous such step. The
/// momentum grows with the steps since the move last pointed uphill.
void accelerated_descent(const Quadratic& loss, double rate, Working<double>& x, auto goes_on) {
  MatrixXd g;
  MatrixXd stepped = x;
  MatrixXd previous = x;
  ArrayXd streak = ArrayXd::Zero(x.cols());
  for (loss.gradient(x, g); goes_on(g); loss.gradient(x, g)) {
    previous.swap(stepped);
    stepped = x - rate * g;
    for (Index k = 0; k < x.cols(); ++k) {
      const auto move = stepped.col(k) - previous.col(k);
      streak[k] = g.col(k).dot(move) > 0 ? 0 : streak[k] + 1;
      x.col(k) = stepped.col(k) + streak[k] / (streak[k] + 3) * move;
    }
  }
}

/// The norms of the unknowns' columns, or 0 for one of which only noise is left.
ArrayXd significant_norms(const Sums<Dd>& sums) {
  const ArrayXd norms = sums.norms().head(sums.terms());
  return (norms > std::sqrt(kSignificance) * sums.noise.head(sums.terms()).array())
      .select(norms, 0);
}

/// Makes the other columns orthogonal to the first, and scales the unknowns' to unit norm.
void standardise(Coordinates<Dd>& coordinates, Sums<Dd>& sums) {
  const auto substitute = [&](auto column) {  // column(j, power, emit), of the map to the power ±1
    const auto map = [&](int power) {
      return build_sparse<Dd>(sums.columns(), sums.columns(),
                              [&](Index j, auto emit) { column(j, power, emit); });
    };
    coordinates.substitute(map(1), map(-1));
    sums = sums.transformed(map(1));
  };
  substitute([&, first = sums.products(0, 0)](Index j, double power, auto emit) {
    if (j > 0 && first.high > 0) emit(0, sums.products(0, j) / first * -power);
    emit(j, 1.0);
  });
  substitute([norms = significant_norms(sums)](Index j, int power, auto emit) {
    const Dd norm = j < norms.size() && norms[j] > 0 ? norms[j] : 1.0;
    emit(j, power < 0 ? norm : Dd(1.0) / norm);
  });
}

/// The first test of `tol`: each target's gradient, every entry over its column's norm, is at most
/// `tol` times the target's norm. For a target of zeros, the first gradient stands in for that.
struct GradientTest {
  GradientTest(const Sums<Dd>& sums, const MatrixXd& first, double tol)
      : scales(significant_norms(sums).unaryExpr([](double n) { return n > 0 ? 1 / n : 0.0; })) {
    const ArrayXd starts = (scales.asDiagonal() * first).colwise().squaredNorm();
    const ArrayXd targets = sums.squares.cast<double>();
    limits = square(tol) * (targets > 0).select(targets, starts);
  }

  [[nodiscard]] bool passes(const MatrixXd& g) const {
    Index k = 0;
    while (k < g.cols() && g.col(k).cwiseProduct(scales).squaredNorm() <= limits[k]) ++k;
    return k == g.cols();
  }

  VectorXd scales, limits;
};

/// The second: along a nearly flat valley the gradient is small even far from the optimum, so the
/// loss must also be within `tol` times y's sum of squares of the least. A constant y has none, and
/// is allowed `floor`.
bool near_optimum(const Optimum& optimum, Solution solution, double tol, const ArrayXd& floor) {
  constexpr double kLossRounding = 1e-13;  // relative, as ResidualMeter assures it
  solution.attach(optimum.exact.gram);
  const ArrayXd totals = solution.totals(optimum.objective.intercept);
  const auto hypot = [](double a, double b) { return std::hypot(a, b); };  // squares may overflow
  const ArrayXd least = (1 + kLossRounding) * optimum.root_loss(optimum.exact);
  const ArrayXd allowed = least.binaryExpr((std::sqrt(tol) * totals).max(floor), hypot);
  return (optimum.root_loss(solution) <= allowed).all();
}

}  // namespace

Run gradient_descent(const CertifiedGram& gram, const Objective& objective,
                     const Schedule& schedule, const Workers& workers) {
  const Optimum optimum(gram, objective, workers);
  const bool fixed_rate = schedule.learning_rate.has_value();
  const Basis basis =
      fixed_rate ? Basis::raw(gram->basis.terms, schedule.init.cols()) : gram->basis;
  const Gram in_basis{.basis = basis, .sums = gram->sums_in<Dd>(basis)};
  const System<Dd> system(in_basis, objective);
  Coordinates<Dd> coordinates = system.coordinates;
  Sums<Dd> sums = system.sums();
  if (!fixed_rate) standardise(coordinates, sums);
  const Quadratic loss{sums.products.leftCols(sums.terms()).cast<double>(),
                       sums.products.rightCols(sums.targets()).cast<double>()};
  if (!loss.a.allFinite() || !loss.q.allFinite()) {
    throw std::range_error("XᵀX overflows float64 in these units; leave learning_rate unset");
  }
  // No norm of A is below its largest eigenvalue, and one over that is a stable rate.
  const double bound = std::min(loss.a.cwiseAbs().colwise().sum().maxCoeff(), loss.a.norm());
  const double stable_rate = 1 / std::max(bound, std::numeric_limits<double>::min());

  Monitor monitor(coordinates, schedule);
  Run& run = monitor.run;
  Working<double> x = monitor.unknowns(schedule.init);
  const MatrixXd first_gradient = loss.a * x - loss.q;

  const GradientTest gradient_test(sums, first_gradient, schedule.tol);
  Index next_check = 0;
  const auto meets_tol = [&](const MatrixXd& g) {
    constexpr Index kStepsPerDelay = 8;  // a check costs many steps, so they grow rarer
    if (!schedule.tests_tol() || run.steps < next_check || !gradient_test.passes(g)) return false;
    next_check = std::min(run.steps + run.steps / kStepsPerDelay, schedule.max_steps);
    return near_optimum(optimum, monitor.solution(x), schedule.tol,
                        norms_in_user_units(basis, gradient_test.limits));
  };

  std::optional<ResidualMeter> meter;
  const VectorXd totals = schedule.record > 0 ? gram->target_norms(true) : VectorXd();
  const auto record = [&](const MatrixXd& g) {
    if (!meter) meter.emplace(*gram, basis);
    Solution present = monitor.solution(x);
    present.residual_norms = (*meter)(present.fit);
    monitor.record(x, g, mean_score(present.residual_norms, totals),
                   optimum.root_loss(present).square().sum() / 2);
  };

  // At a stable rate the gradient never grows, but for rounding.
  const double ceiling = 2 * first_gradient.squaredNorm() + kUnit * loss.q.squaredNorm();
  constexpr Index kProductsPerPoll = 1 << 18;  // which makes its cost negligible
  const Index poll_every = 1 + kProductsPerPoll / (loss.a.size() * x.cols());
  Index until_poll = poll_every;
  const auto goes_on = [&](const MatrixXd& g) {
    if (fixed_rate && !(g.squaredNorm() <= ceiling)) throw Divergence(run.steps, stable_rate);
    if (monitor.recording()) record(g);
    run.converged = monitor.meets_gradient_tol(g) || meets_tol(g);
    if (run.converged || run.steps == schedule.max_steps) return false;
    if (--until_poll == 0) until_poll = poll_every, workers.poll();
    monitor.count_step();
    return true;
  };

  if (fixed_rate) {
    fixed_rate_descent(loss, *schedule.learning_rate, x, goes_on);
  } else {
    accelerated_descent(loss, stable_rate, x, goes_on);
  }
  run.solution = monitor.solution(x);
  run.solution.undetermined = optimum.exact.undetermined;
  if (!fixed_rate) optimum.shorten(run.solution, workers);
  run.solution.attach(gram.shared());
  return std::move(run);
}

}  // namespace gramfit
