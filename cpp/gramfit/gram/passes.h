// The passes that make a Gram from rows, each more exact and more costly than the last.
#pragma once

#include "gramfit/gram/gram.h"
#include "gramfit/table/table.h"

namespace gramfit {

/// Borrows the table, and holds the Gram of the last pass.
class Passes {
 public:
  /// Makes the first pass: in float64, or in double-double if the problem is so small that it costs
  /// nothing. Throws BadValue.
  Passes(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
         const Workers& workers);

  /// Makes the next pass: in double-double, and after that with weak columns replaced by their
  /// residuals. A nearly perfect fit first gets a float64 pass over its residuals. Returns false if
  /// another pass would gain nothing.
  bool refine();

  /// Each pass overwrites it.
  const std::shared_ptr<Gram> gram = std::make_shared<Gram>();

 private:
  void sum();

  const Table& table_;
  Rows rows_;
  Workers workers_;
  int mixings_ = 0;
  VectorXd unmixed_norms_;
};

/// A Gram that keeps the accuracy promise for any fit, also after it has been added to others.
Gram faithful_gram(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                   const Workers& workers);

/// The Gram of the constant and the targets alone.
Gram targets_gram(Table table, const Workers& workers);

}  // namespace gramfit
