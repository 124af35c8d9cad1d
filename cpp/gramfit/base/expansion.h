// An exact sum of products in a few doubles, which is much cheaper than Big.
#pragma once

#include "gramfit/base/big.h"

namespace gramfit {

/// The unevaluated sum of its parts. Each takes the rounding errors of the one before it. They span
/// over twice the 106 bits of a product; a sum that needs more is marked as lost.
class Expansion {
 public:
  [[nodiscard]] bool lost() const { return std::isnan(parts_.back()); }

  explicit operator Big() const {
    Big sum;
    for (const double part : parts_) sum += part;
    return sum;
  }

  friend void add_product(Expansion& sum, Dd a, Dd b) {
    sum.add_product(a.high, b.high);
    if (b.low != 0) sum.add_product(a.high, b.low);
    if (a.low == 0) return;
    sum.add_product(a.low, b.high);
    sum.add_product(a.low, b.low);
  }

 private:
  void add_product(double a, double b) {
    const Dd product = Dd::product(a, b);
    add<0>(product.high);
    if (product.low != 0) add<1>(product.low);
  }

  template <std::size_t kFirst>
  void add(double value) {
    for (std::size_t k = kFirst; k < kParts; ++k) {
      const Dd sum = Dd::sum(parts_[k], value);
      parts_[k] = sum.high;
      value = sum.low;
      if (k > 0 && value == 0) return;  // the first error is too seldom zero to predict
    }
    parts_.back() = kNaN;
  }

  static constexpr std::size_t kParts = 6;
  std::array<double, kParts> parts_{};
};

}  // namespace gramfit
