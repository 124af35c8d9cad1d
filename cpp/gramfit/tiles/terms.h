// The monomials of a model.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gramfit/base/simd.h"

namespace gramfit {

/// Limits on a model's size, beyond which it is refused before anything is allocated.
inline constexpr Index kMaxDegree = 100;
inline constexpr Index kMaxTerms = 1'000'000;

/// What a term does in a fit.
enum class Role : std::uint8_t {
  kFitted,
  kEndogenous,  ///< fitted through its projection on the fitted terms and the instruments
  kInstrument,
  kOmitted,   ///< only a divisor of other terms, which shifting brings in
  kReserved,  ///< the same, but the sums must also serve a later model that fits it
};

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

  /// Chosen products of features, each listed in rising order, and all of their divisors.
  Terms(std::vector<Index> categories, const std::vector<std::vector<Index>>& monomials,
        const std::vector<Role>& roles, Role divisors = Role::kOmitted);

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

  /// The term that is the product of some features, listed in rising order.
  [[nodiscard]] Index find(std::span<const Index> monomial) const;

  [[nodiscard]] Role role(Index t) const { return roles_.empty() ? Role::kFitted : roles_[t]; }

  /// Whether the term's raw coefficient is held at 0.
  [[nodiscard]] bool held(Index t) const { return role(t) >= Role::kInstrument; }

  /// Whether every term is simply fitted. Otherwise only the normal equations and the active set,
  /// which know of roles, can solve for them.
  [[nodiscard]] bool complete() const { return roles_.empty(); }
  [[nodiscard]] bool instrumented() const;

  /// The same terms, of which those are fitted that are so here or have the given role.
  [[nodiscard]] std::shared_ptr<const Terms> fitting(Role also) const;

 private:
  std::vector<Index> categories_;
  Index degree_;
  bool interactions_;
  std::vector<Term> terms_;
  std::vector<Role> roles_;  // empty if all are fitted
};

}  // namespace gramfit
