// What the iterative solvers share: their settings, their record, and their results.
#pragma once

#include <atomic>
#include <exception>

#include "gramfit/solve/solution.h"

namespace gramfit {

struct Schedule {
  /// If set, the textbook recursion in raw coordinates. If not, the solver tunes itself.
  std::optional<double> learning_rate;
  double decay = 1;
  MatrixXd init;  ///< terms × targets, in the user's units
  double tol = 0;
  std::optional<double> gradient_tol;
  Index max_steps = 0;
  Index record = 0;  ///< keep every this-many-th step; 0 keeps none
  Index batch_size = 0;
  std::shared_ptr<std::atomic<Index>> steps = std::make_shared<std::atomic<Index>>(0);  ///< so far
};

struct History {
  std::vector<double> params;  ///< per recorded step, a column-major terms × targets matrix
  std::vector<double> gradient_norm2;
  std::vector<double> score;
};

struct Run {
  Solution solution;
  bool converged = false;
  Index steps = 0;
  History history;
};

struct Divergence : std::exception {
  Divergence(Index step, double stable_rate) : step(step), stable_rate(stable_rate) {}
  Index step;
  double stable_rate;
};

/// Translates between a solver's working coordinates and the user's parameters.
class Chart {
 public:
  /// Borrows the coordinates.
  explicit Chart(const Coordinates& coordinates);

  /// The unknowns for given parameters.
  [[nodiscard]] MatrixXd unknowns(const MatrixXd& params) const;

  /// ‖g‖² in the user's parameters, for a gradient in the unknowns.
  [[nodiscard]] double gradient_norm2(const MatrixXd& gradient) const;

  [[nodiscard]] Matrix<Dd> fits(const MatrixXd& x) const {
    return coordinates_.with_targets(x.cast<Dd>());
  }

  void record(const MatrixXd& x, double gradient_norm2, double score, History& history) const;

 private:
  const Coordinates& coordinates_;
  Sparse from_raw_;
  std::vector<int> exponents_;
};

/// R² as scikit-learn defines it, averaged over the targets.
double mean_score(const VectorXd& residual_norms, const VectorXd& total_norms);

}  // namespace gramfit
