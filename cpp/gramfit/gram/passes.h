// The passes that make a Gram from rows, each more exact and more costly than the last: in float64,
// in double-double, and exactly.
#pragma once

#include "gramfit/gram/gram.h"

namespace gramfit {

/// Borrows the table, and holds the Gram of the last pass.
class Passes {
 public:
  /// Makes the first pass, in at least the given precision. Throws BadValue.
  Passes(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
         const Workers& workers, Precision least = Precision::kFloat64);

  /// Makes the next pass. Before it takes a higher precision, a nearly perfect fit gets a pass over
  /// its residuals. Returns false if the sums are exact already.
  bool refine();

  [[nodiscard]] const Table& table() const { return table_; }
  [[nodiscard]] Rows rows() const { return rows_; }

  /// Each pass overwrites it.
  const std::shared_ptr<Gram> gram = std::make_shared<Gram>();

 private:
  void sum();
  void try_pilot();
  bool take_baseline(double least_unexplained);
  void drop_needless_shifts();

  const Table& table_;
  Rows rows_;
  Workers workers_;
};

}  // namespace gramfit
