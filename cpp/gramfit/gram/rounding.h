// The rounding that stored features carry from the arithmetic that produced them.
#pragma once

#include "gramfit/base/parallel.h"
#include "gramfit/table/table.h"

namespace gramfit {

/// Types that round less than this, such as float64, have digits to spare.
inline constexpr double kFineRounding = 1e-14;

struct Rounding {
  /// Per feature, Field::rounding(), or 0 if its values are known to be exact. It is empty once
  /// some of the rows have shown the terms to be independent, which further rows cannot undo.
  VectorXd units;

  /// Per feature, Σ log₂|x| over its nonzero values, and their number; empty if not counted.
  VectorXd log_sizes;
  VectorXd nonzeros;

  /// Any column may also err by this much of its norm. Only sums that were restored from a format
  /// without exact ones need it, and those of columns that have been partialled out.
  double resolution = 0;

  /// For the latter, the norm of each column's errors, which are those of what it was before.
  VectorXd inherited;

  /// The geometric mean of a feature's nonzero values, which no few rows can sway.
  [[nodiscard]] double typical_size(Index feature) const {
    if (nonzeros.size() == 0 || nonzeros[feature] == 0) return kInfinity;
    return std::exp2(log_sizes[feature] / nonzeros[feature]);
  }

  /// Takes in further rows. They may have more features.
  void merge(const Rounding& other);
};

/// Looks at the values of the rows with weight: their sizes, and whether they are all so short, as
/// counts and dummies are, that none can have been rounded.
Rounding measure_rounding(const Table& table, Rows rows, const Workers& workers);

}  // namespace gramfit
