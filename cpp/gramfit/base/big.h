// Binary floating point with a 512-bit significand and an exponent that cannot overflow.
//
// It is the last resort, for sums whose small directions lie below double-double's rounding. Each
// operation truncates, and errs by at most kBigUnit times the size of its operands. One whose
// result fits is exact.
#pragma once

#include <array>
#include <cstdint>

#include "gramfit/base/twofold.h"

namespace gramfit {

inline constexpr double kBigUnit = 0x1p-504;

__extension__ using Int128 = __int128;

class Big {
 public:
  Big() = default;
  Big(double value);  // NOLINT(*-explicit-*): widens as a number does; throws unless finite
  Big(Dd value) : Big(Big(value.high) + Big(value.low)) {}  // NOLINT(*-explicit-*)

  /// value·2^exponent
  static Big from_integer(Int128 value, int exponent);

  explicit operator Dd() const;
  explicit operator double() const { return static_cast<Dd>(*this).high; }

  friend Big operator+(const Big& a, const Big& b);
  friend Big operator*(const Big& a, const Big& b);
  friend Big operator/(const Big& a, const Big& b);
  friend Big square_root(const Big& a);
  friend Big operator-(Big a) {
    a.negative_ = !a.negative_ && !is_zero(a);
    return a;
  }
  friend Big operator-(const Big& a, const Big& b) { return a + -b; }
  Big& operator+=(const Big& b) { return *this = *this + b; }
  Big& operator-=(const Big& b) { return *this = *this - b; }
  Big& operator*=(const Big& b) { return *this = *this * b; }
  Big& operator/=(const Big& b) { return *this = *this / b; }
  bool operator==(const Big&) const = default;

  friend bool is_zero(const Big& a) { return a.limbs_.back() == 0; }
  friend double rounded(const Big& a) { return static_cast<double>(a); }
  friend Big multiply_add(const Big& a, const Big& b, const Big& c) { return a * b + c; }
  friend Big scaled(Big a, int exponent) {
    a.exponent_ += is_zero(a) ? 0 : exponent;
    return a;
  }

  /// This many doubles hold any value whose bits are all within their range.
  static constexpr Index kParts = 10;

  /// Takes away the leading bits, and returns them.
  double peel() {
    const double part = rounded(*this);
    *this -= part;
    return part;
  }

 private:
  static constexpr int kLimbs = 8;
  using Guarded = std::array<std::uint64_t, kLimbs + 1>;

  /// ±0.words·2^exponent
  static Big normalised(const Guarded& words, int exponent, bool negative);

  // The value is ±0.limbs·2^exponent. The last limb leads, and has its top bit set unless all is 0.
  std::array<std::uint64_t, kLimbs> limbs_{};
  int exponent_ = 0;
  bool negative_ = false;
};

/// The relative error of one operation.
template <class Scalar>
inline constexpr double kRoundoff = std::is_same_v<Scalar, Big> ? kBigUnit
                                    : kIsDd<Scalar>             ? kUnitSquared
                                                                : kUnit;

template <class Scalar>
inline constexpr bool kIsBig = std::is_same_v<Scalar, Big>;

}  // namespace gramfit
