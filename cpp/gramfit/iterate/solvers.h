// Gradient descent on a Gram, and SGD on a source, a table, or batches handed in one by one.
//
// With a learning rate, each takes the steps x ← x − rate·g in the raw parameters, and may throw
// Divergence. Without, it is self-scaling: descent is accelerated, and SGD is preconditioned.
#pragma once

#include "gramfit/iterate/stepper.h"
#include "gramfit/table/source.h"

namespace gramfit {

Run gradient_descent(const CertifiedGram& gram, const Objective& objective,
                     const Schedule& schedule, const Workers& workers);

Run sgd(const Source& source, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers);

/// Throws BadValue.
Run sgd(const Table& table, Random random, const std::shared_ptr<const Terms>& terms,
        const Objective& objective, const Schedule& schedule, const Workers& workers);

/// One step for each batch that the caller has. No batch is kept.
class StreamedSgd {
 public:
  StreamedSgd(const std::shared_ptr<const Terms>& terms, const Objective& objective,
              const Schedule& schedule)
      : stepper_(terms, objective, schedule) {}

  /// Returns false once the run is over. Throws BadValue and Divergence.
  bool step(const Table& table, const Workers& workers);

  /// `exhausted` says that the batches ran out. Throws std::domain_error if no row had weight.
  Run finish(bool exhausted, const Workers& workers);

 private:
  [[nodiscard]] Solution solve_so_far(const Workers& workers) const;

  Stepper stepper_;
  Index live_ = 0;                     // positive once a row has had weight
  std::optional<CertifiedGram> gram_;  // of those, without a learning rate
};

}  // namespace gramfit
