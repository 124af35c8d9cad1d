// One step of stochastic gradient descent, and the bookkeeping around it.
#pragma once

#include "gramfit/iterate/run.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// Gathers a batch's gradient from tiles, and moves the unknowns against it.
class Stepper {
 public:
  /// Borrows the coordinates and the schedule.
  Stepper(const Coordinates& coordinates, const Schedule& schedule);

  /// Adds rows to the batch.
  void add(Tile<double>& tile);

  /// Adds all these rows, through `tile`.
  void add(const Design& design, Rows rows, Tile<double>& tile);

  /// Ends the batch, which bears `share` of the penalty, with a step. Returns false if the run is
  /// over, by `gradient_tol` before the step or by `max_steps` after it. Throws Divergence.
  bool step(double share);

  /// Ends the batch without a step, to give the history its last row.
  void close(double share);

  /// Whether the present state is one that the history should have and does not.
  [[nodiscard]] bool recording() const {
    return schedule_.record > 0 && run.steps == std::ssize(run.history.score) * schedule_.record;
  }

  /// The mean of the iterates, and the sum of the gradients and losses, since restart().
  void restart();
  [[nodiscard]] MatrixXd average() const { return shares_ > 0 ? MatrixXd(sum_ / shares_) : x; }
  [[nodiscard]] const MatrixXd& gradient_sum() const { return gradient_sum_; }
  [[nodiscard]] const VectorXd& loss_sum() const { return loss_sum_; }

  Chart chart;
  MatrixXd x;
  double rate;
  MatrixXd whitener;        ///< if not empty, steps go along W·Wᵀ·g and the history shows average()
  bool may_diverge = true;  ///< false if the caller watches over that
  Run run;

 private:
  void finish_gradient(double share);
  void begin_batch();
  void watch(Tile<double>& tile);

  const Schedule& schedule_;
  Eigen::SparseMatrix<double> to_basis_;
  Eigen::SparseMatrix<double> penalty_root_;
  double l2_;
  MatrixXd working_fits_, fits_, basis_gradient_, gradient_, penalty_, whitened_;
  VectorXd residual_, loss_;
  Eigen::ArrayX3d scatter_;  // per target: an anchor, Σw·(y − anchor) and Σw·(y − anchor)²
  double weight_ = 0;
  double usual_loss_ = 0;
  bool fresh_ = true;
  MatrixXd sum_, gradient_sum_;
  VectorXd loss_sum_;
  double shares_ = 0;
};

/// The sum and the largest of the rows' w·‖terms‖². They bound the curvature of any batch.
struct RowLengths {
  double total = 0;
  double longest = 0;
};
RowLengths row_lengths(const Table& table, const std::shared_ptr<const Terms>& terms);

}  // namespace gramfit
