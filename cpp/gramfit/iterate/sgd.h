// Stochastic gradient descent, on a source, on a table, and on batches handed in one by one.
//
// With a learning rate, each follows the textbook recursion in raw coordinates. Without, the steps
// are whitened by a Gram and the iterates are averaged.
#pragma once

#include "gramfit/iterate/stepper.h"
#include "gramfit/table/source.h"

namespace gramfit {

Run sgd(const Source& source, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers);

/// Throws BadValue.
Run sgd(const Table& table, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers);

/// The textbook recursion, for a caller that has the batches.
class Textbook {
 public:
  Textbook(const std::shared_ptr<const Terms>& terms, const Objective& objective,
           Schedule schedule);

  /// Returns false once the run is over. Throws BadValue and Divergence.
  bool step(const Table& batch, const Workers& workers);

  /// The history's last row is measured on `last_batch`.
  Run finish(const Table& last_batch);

 private:
  Basis basis_;
  std::optional<Sparse> no_mixing_;
  Coordinates coordinates_;
  Schedule schedule_;
  Stepper stepper_;
  Tile<double> tile_;
};

}  // namespace gramfit
