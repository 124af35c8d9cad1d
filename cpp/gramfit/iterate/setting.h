// What SGD on a source and on a table share: coordinates, rates, and the test of stationarity.
#pragma once

#include "gramfit/iterate/stepper.h"
#include "gramfit/model/covariance.h"
#include "gramfit/solve/null_space.h"

namespace gramfit {

inline double ratio(Index a, Index b) { return static_cast<double>(a) / static_cast<double>(b); }

/// A whitened batch's curvature is about 1 + unknowns/rows. Half of the step that undoes it is
/// safe.
inline double whitened_rate(Index batch_size, Index unknowns) {
  return 0.5 * ratio(batch_size, batch_size + 2 * unknowns);
}

/// The coordinates of a run, with what a Gram tells about them. Borrows everything.
struct Setting {
  Setting(const std::shared_ptr<const Terms>& terms, const Objective& objective,
          const Schedule& schedule, const Gram* gram, const Workers& workers)
      : raw_basis(Basis::raw(terms, schedule.init.cols())) {
    if (schedule.learning_rate) {
      raw.emplace(raw_basis, no_mixing, objective, VectorXd::Ones(raw_basis.columns()));
    } else {
      factor = gramfit::factor(system.emplace(*gram, objective), workers);
    }
  }

  [[nodiscard]] const Coordinates& coordinates() const {
    return raw ? *raw : system.value().coordinates;
  }

  /// The solution at x; of least norm, if a factor shows the problem to be singular.
  [[nodiscard]] Solution solution(const MatrixXd& x) const {
    Matrix<Dd> fits = coordinates().with_targets(x.cast<Dd>());
    Matrix<Dd> unshifted = times(coordinates().to_raw, fits);
    std::vector<Index> undetermined = shorten(coordinates(), factor, fits, unshifted);
    Solution result = make_solution(nullptr, coordinates(), fits, unshifted);
    result.undetermined = std::move(undetermined);
    return result;
  }

  Basis raw_basis;
  std::optional<Sparse> no_mixing;
  std::optional<Coordinates> raw;
  std::optional<System> system;
  Factor factor;
};

inline bool tests_tol(const Schedule& schedule) {
  return schedule.tol > 0 && !schedule.gradient_tol;
}

/// The textbook recursion never settles, but it can become stationary: the mean gradient of a round
/// of steps then promises less than `tol` of the loss. Rounds double, to average the noise away.
class Stationarity {
 public:
  Stationarity(const Gram& gram, const Objective& objective, const Workers& workers)
      : whitener_(classical_spread(gram, objective, workers)
                      .params_root()
                      .bottomRows(gram.terms() - (objective.intercept ? 0 : 1))),
        floor_((1e-12 * gram.target_norms(false)).cwiseAbs2()) {}

  /// `passes` is the length of the round, in multiples of the Gram's rows.
  [[nodiscard]] bool reached(const Stepper& stepper, double passes, double tol) const {
    const VectorXd gain =
        (whitener_.transpose() * stepper.gradient_sum() / passes).colwise().squaredNorm();
    return (gain.array() <= tol * stepper.loss_sum().array() / passes + floor_.array()).all();
  }

 private:
  MatrixXd whitener_;
  VectorXd floor_;
};

}  // namespace gramfit
