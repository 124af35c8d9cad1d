// Grams that add.
//
// Sums that serve one fit may fail another: under a smaller penalty, or once further rows have made
// the problem harder. But if their errors are small beside the sums themselves in every direction,
// they stay so whatever is added. Sums that are singular have no such margin, and must be exact.
#pragma once

#include <span>

#include "gramfit/gram/passes.h"

namespace gramfit {

/// A Gram that keeps the accuracy promise for any fit, also after it has been added to others.
class CertifiedGram {
 public:
  /// Of rows, by the cheapest pass that will do. Throws BadValue.
  CertifiedGram(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                const Workers& workers);

  /// The same, going on from passes already made.
  CertifiedGram(Passes passes, const Workers& workers);

  /// Of sums whose rows are gone. What they lack is recorded as their inherited error.
  CertifiedGram(std::shared_ptr<const Gram> gram, const Workers& workers);

  /// Of all the parts' rows, about their joint mean. They have the same variables, at least one of
  /// them has rows, and `terms` is a prefix of each one's terms.
  CertifiedGram(std::span<const CertifiedGram> grams, const std::shared_ptr<const Terms>& terms,
                const Workers& workers);

  /// With further rows. Their errors need only be small beside the total, which spares most of them
  /// a second pass. Throws BadValue.
  [[nodiscard]] CertifiedGram plus(const Table& table, Rows rows, const Workers& workers) const;

  [[nodiscard]] const std::shared_ptr<const Gram>& shared() const { return gram_; }
  const Gram& operator*() const { return *gram_; }
  const Gram* operator->() const { return gram_.get(); }

 private:
  explicit CertifiedGram(Gram gram) : gram_(std::make_shared<const Gram>(std::move(gram))) {}

  std::shared_ptr<const Gram> gram_;
};

/// Whether sums of any precision show at once that the terms, but for zeros, are independent.
bool shows_full_rank(const Gram& gram, const Workers& workers);

/// The Gram of the constant and the targets alone.
CertifiedGram targets_gram(Table table, Rows rows, const Workers& workers);

}  // namespace gramfit
