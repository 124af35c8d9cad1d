// The gradient of one batch of rows, on as many threads as it pays for.
#pragma once

#include <span>

#include "gramfit/base/parallel.h"
#include "gramfit/solve/coordinates.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// A batch of up to this many values fits the second cache, and is too brief to divide.
inline constexpr Index kSmallBatchValues = 1 << 16;
inline constexpr double kCyclesPerValue = 4;  ///< most of them to gather it

struct Batch {
  const Design* design;
  Rows rows;
  double fraction = 1;                  ///< of the penalty, that these rows bear
  std::span<const Tile<double>> tiles;  ///< the rows, if they have been gathered already
};

/// g = Aᵀ(A·c − y) + fraction·l2·D·c for the coefficients c, taken in the unknowns x.
class BatchGradient {
 public:
  explicit BatchGradient(const Coordinates<Dd>& coordinates);

  void evaluate(const Working<double>& x, const Batch& batch, bool scored, const Workers& workers);

  /// Sets g from its first term, which may be that of any rows.
  void complete(const Eigen::Ref<const MatrixXd>& first, const Working<double>& x, double fraction);

  /// Of the last batch: ‖A·c − y‖² for each target, and R² if it was `scored`.
  [[nodiscard]] auto loss() const { return sums_.row(c_.rows()).transpose().array(); }
  [[nodiscard]] double score() const;

  /// For each target, the penalty that the last batch bore, in the units of loss().
  [[nodiscard]] ArrayXd penalties(double fraction) const;

  MatrixXd g;

 private:
  void add(const Tile<double>& tile, Index start, MatrixXd& sums);

  Sparse<double> to_basis_, to_penalty_;  // c and the penalty's residuals are these times [x; −I]
  Shifted<double> c_;
  MatrixXd penalty_;
  MatrixXd sums_;  // Aᵀ(A·c − y), and below it the loss
  MatrixXd kept_;  // the root weights and the targets of a scored batch
  Tile<double> tile_;
};

/// Each row's w·‖terms‖², summed and at its largest, and Σw·y². The first two bound the curvature.
struct RowSquares {
  RowSquares(const Design& design, Rows rows);
  double trace = 0, longest = 0, targets = 0;
};

}  // namespace gramfit
