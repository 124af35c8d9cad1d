#include "gramfit/iterate/descent.h"

#include <stdexcept>

#include "gramfit/solve/rounding.h"
#include "gramfit/solve/system.h"

namespace gramfit {
namespace {

/// Makes the other columns orthogonal to the first, and scales each unknown's to unit norm. One
/// that is constant to within rounding is left as small as it is.
void standardise(System& system) {
  const Matrix<Dd>& sums = system.sums();
  const Index size = sums.cols();
  const Dd first = sums(0, 0);
  system.substitute(build_sparse(size, size, [&](Index j, auto emit) {
    if (j > 0 && first.high > 0) emit(0, -(sums(0, j) / first));
    emit(j, 1.0);
  }));
  const VectorXd norms = column_norms(system.sums());
  const VectorXd floor =
      4 * system.noise + magnitudes(system.coordinates.to_gram.value(), system.rounding);
  system.substitute(build_sparse(size, size, [&](Index j, auto emit) {
    emit(j, j < system.unknowns() && norms[j] > floor[j] ? 1 / norms[j] : 1.0);
  }));
}

}  // namespace

Run gradient_descent(const std::shared_ptr<const Gram>& gram, const Objective& objective,
                     const Schedule& schedule, const Workers& workers) {
  require_rows(gram->rows);
  const bool tuned = !schedule.learning_rate;
  const Basis& basis = gram->basis;
  const Gram working = gram->rebased(tuned ? basis : Basis::raw(basis.terms, basis.targets()));
  System system(working, objective);
  if (tuned) standardise(system);
  const Chart chart(system.coordinates);

  const Index unknowns = system.unknowns();
  const MatrixXd a = system.sums().topLeftCorner(unknowns, unknowns).cast<double>();
  const MatrixXd q = system.sums().topRightCorner(unknowns, basis.targets()).cast<double>();
  if (!a.allFinite() || !q.allFinite()) {
    throw std::range_error("XᵀX overflows float64 in these units; leave learning_rate unset");
  }
  const double stable_rate = 1 / std::max(eigenvalue_bound(a), std::numeric_limits<double>::min());
  const double rate = schedule.learning_rate.value_or(stable_rate);

  MatrixXd x = chart.unknowns(schedule.init);
  MatrixXd gradient = a * x - q;
  const VectorXd norms = column_norms(system.sums());
  const VectorXd per_norm =
      norms.head(unknowns).unaryExpr([](double n) { return n > 0 ? 1 / n : 0.0; });
  const auto slope = [&](Index k) { return gradient.col(k).cwiseProduct(per_norm).squaredNorm(); };
  const VectorXd flat = VectorXd::NullaryExpr(x.cols(), [&](Index k) {
    return square(schedule.tol) *
           (norms[unknowns + k] > 0 ? square(norms[unknowns + k]) : slope(k));
  });
  const auto done = [&] {
    if (schedule.gradient_tol) return chart.gradient_norm2(gradient) <= *schedule.gradient_tol;
    for (Index k = 0; k < x.cols(); ++k) {
      if (!(slope(k) <= flat[k])) return false;
    }
    return schedule.tol > 0;
  };
  // At a stable rate the gradient never grows, but for rounding.
  const double ceiling = 2 * gradient.squaredNorm() + kUnit * q.squaredNorm();
  const VectorXd totals = schedule.record > 0 ? working.target_norms(true) : VectorXd();
  const Index poll_every = 1 + (Index{1} << 18) / (a.size() * x.cols());

  Run run;
  MatrixXd previous = x;
  MatrixXd next = x;
  ArrayXd streak = ArrayXd::Zero(x.cols());  // steps since each target's last restart
  for (Index until_poll = poll_every;; ++run.steps) {
    if (!tuned && !(gradient.squaredNorm() <= ceiling)) throw Divergence(run.steps, stable_rate);
    if (schedule.record > 0 && run.steps % schedule.record == 0) {
      const VectorXd residuals = working.residual_norms(system.coordinates.in_gram(chart.fits(x)));
      chart.record(x, chart.gradient_norm2(gradient), mean_score(residuals, totals), run.history);
    }
    run.converged = done();
    if (run.converged || run.steps == schedule.max_steps) break;
    if (--until_poll == 0) {
      until_poll = poll_every;
      *schedule.steps = run.steps;
      workers.poll();
    }

    if (tuned) {
      next = x - rate * gradient;
      for (Index k = 0; k < x.cols(); ++k) {
        const auto move = next.col(k) - previous.col(k);
        streak[k] = gradient.col(k).dot(move) > 0 ? 0 : streak[k] + 1;  // going uphill: restart
        x.col(k) = next.col(k) + streak[k] / (streak[k] + 3) * move;
      }
      previous.swap(next);
    } else {
      x -= rate * gradient;
    }
    for (Index k = 0; k < x.cols(); ++k) {
      gradient.col(k) = -q.col(k);
      gradient.col(k).noalias() += a * x.col(k);
    }
  }

  const Matrix<Dd> fits = chart.fits(x);
  run.solution =
      make_solution(nullptr, system.coordinates, fits, times(system.coordinates.to_raw, fits));
  attach(run.solution, gram);
  return run;
}

}  // namespace gramfit
