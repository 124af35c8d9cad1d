// Sums of products without rounding, at the speed of a matrix product.
//
// Each column is written in digits so short that float64 multiplies and adds them exactly, in any
// order. A column takes as many digits as its values need: one for counts and dummies, three or
// four for measured values. So the tables that are exactly singular are also the cheapest.
#pragma once

#include <functional>

#include "gramfit/base/parallel.h"
#include "gramfit/gram/sums.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// A column of numbers, each Σ places(i, s)·2^(exponent − kBits·s) with whole places of at most
/// 2^(kBits − 1) in size.
class Digits {
 public:
  static constexpr int kBits = 22;

  /// This many products of two places add up to at most 2⁵³.
  static constexpr Index kMostRows = Index{1} << (53 - 2 * (kBits - 1));

  /// Further places are dropped. They are below the root of Big's own rounding.
  static constexpr Index kMostPlaces = 13;

  Digits() = default;

  /// Of the sums of the rows of `parts`.
  explicit Digits(Eigen::ArrayXXd parts);

  friend Digits operator*(const Digits& a, const Digits& b);

  Eigen::ArrayXXd places;
  int exponent = 0;

 private:
  /// Brings the places into range, and drops those at either end that are all zero.
  void carry();
};

/// The sums of `columns` columns, of which the first `terms` are not targets. slab(first, count,
/// workers) returns up to Digits::kMostRows rows of them.
using Slab = std::function<std::vector<Digits>(Index first, Index count, const Workers&)>;
Sums<Big> exact_sums(Index rows, Index terms, Index columns, const Slab& slab,
                     const Workers& workers);

/// The same for the targets and some terms of a design. Those rise, and include the constant and
/// whatever they are products of.
Sums<Big> exact_sums(const Design& design, Rows rows, const std::vector<Index>& used,
                     const Workers& workers);

/// The same for all of its terms.
Sums<Big> exact_sums(const Design& design, Rows rows, const Workers& workers);

}  // namespace gramfit
