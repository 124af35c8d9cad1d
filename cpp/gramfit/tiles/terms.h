// The monomials of a model.
#pragma once

#include <memory>
#include <vector>

#include "gramfit/base/simd.h"

namespace gramfit {

/// Limits on a model's size, beyond which it is refused before anything is allocated.
inline constexpr Index kMaxDegree = 100;
inline constexpr Index kMaxTerms = 1'000'000;

/// Term 0 is the constant, terms 1..features are the features, and each later term is an earlier
/// one times a feature. They rise in degree, so a lower degree is a prefix, and every divisor of a
/// term is a term, so shifting the features maps the set to itself.
class Terms : public std::enable_shared_from_this<Terms> {
 public:
  struct Term {
    Index parent;
    Index feature;
    auto operator<=>(const Term&) const = default;
  };

  /// `categories` has one entry per feature: −1 for a number, or a label that the neighbouring
  /// dummies of one categorical column share. Those are never multiplied together. The degree is at
  /// least 1; a constant model has no features.
  Terms(std::vector<Index> categories, Index degree, bool interactions);

  /// The constant and this many numbers.
  static std::shared_ptr<const Terms> linear(Index features) {
    return std::make_shared<const Terms>(std::vector<Index>(features, -1), 1, false);
  }

  [[nodiscard]] Index size() const { return std::ssize(terms_); }
  [[nodiscard]] Index features() const { return std::ssize(categories_); }
  [[nodiscard]] const std::vector<Index>& categories() const { return categories_; }
  [[nodiscard]] Index degree() const { return degree_; }
  [[nodiscard]] bool interactions() const { return interactions_; }
  [[nodiscard]] bool linear() const { return size() == features() + 1; }
  const Term& operator[](Index t) const { return terms_[t]; }

  /// The term that is `parent` times `feature`, which must be at least the parent's last feature.
  [[nodiscard]] Index product(Index parent, Index feature) const;

 private:
  std::vector<Index> categories_;
  Index degree_;
  bool interactions_;
  std::vector<Term> terms_;
};

}  // namespace gramfit
