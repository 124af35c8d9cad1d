// Held-out errors over a grid of degrees and penalties.
#pragma once

#include "gramfit/gram/certified.h"
#include "gramfit/solve/solution.h"

namespace gramfit {

/// Every combination is tried, with l1 running fastest and the model slowest.
struct Grid {
  std::vector<std::shared_ptr<const Terms>> models;  ///< each a prefix of `widest`
  std::shared_ptr<const Terms> widest;
  std::vector<double> l2s;
  std::vector<double> l1s;
  Objective objective;

  /// If not empty, for each l1 a further L2 penalty, which is scaled in a fold as that l1 is. Such
  /// elastic-net paths are followed in the order given.
  std::vector<double> path_l2s;

  [[nodiscard]] Index size() const {
    return std::ssize(models) * std::ssize(l2s) * std::ssize(l1s);
  }
};

/// The table as a model reads it: a constant one has no features.
Table table_for(const Terms& terms, Table table);

/// Column f is of fold f. An L1 penalty is scaled by the training share of the weight.
struct HeldOut {
  MatrixXd mse;  ///< grid × folds, averaged over the targets
  MatrixXd r2;   ///< likewise; NaN for a fold of one row
  VectorXd weights;
  std::optional<CertifiedGram> whole;  ///< of all rows, if the folds' Grams gave it

  HeldOut(const Grid& grid, Index folds)
      : mse(grid.size(), folds), r2(grid.size(), folds), weights(folds) {}
};

/// Fold f tests rows[bounds[f]..bounds[f + 1]) and trains on the rest. Throws BadValue, and
/// std::domain_error if either side has no weight.
HeldOut cross_validate(const Table& table, Rows rows, std::span<const Index> bounds,
                       const Grid& grid, const Workers& workers);

/// The same for any (training, test) pairs, at a pass over the rows for each.
HeldOut cross_validate(const Table& table, std::span<const std::pair<Rows, Rows>> splits,
                       const Grid& grid, const Workers& workers);

}  // namespace gramfit
