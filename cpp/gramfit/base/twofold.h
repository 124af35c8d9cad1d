// Double-double arithmetic, on numbers or on vectors of them: about 32 digits.
//
// Each operation errs by a few u² times the size of its operands, where u = 2⁻⁵³. That is all that
// sums of products and Cholesky need, so addition takes the short form.
#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "gramfit/base/simd.h"

namespace gramfit {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kUnit = 0x1p-53;
inline constexpr double kUnitSquared = kUnit * kUnit;

/// The unevaluated sum high + low, where high is that sum rounded.
template <class T>
struct Twofold {
  T high;
  T low;

  Twofold() = default;
  Twofold(T value) : high(value), low{} {}  // NOLINT(*-explicit-*): widens as a number does
  Twofold(T high, T low) : high(high), low(low) {}
  explicit operator T() const { return high; }

  /// a + b, exactly.
  static Twofold sum(T a, T b) {
    const T rounded = a + b;
    const T b_part = rounded - a;
    return {rounded, (a - (rounded - b_part)) + (b - b_part)};
  }

  /// a + b, exactly if |a| ≥ |b|.
  static Twofold ordered_sum(T a, T b) {
    const T rounded = a + b;
    return {rounded, b - (rounded - a)};
  }

  /// a·b, exactly.
  static Twofold product(T a, T b) {
    const T rounded = a * b;
    if constexpr (kHasFma) {
      return {rounded, multiply_add(a, b, -rounded)};
    } else {
      const auto [a1, a2] = halves(a);
      const auto [b1, b2] = halves(b);
      return {rounded, (((a1 * b1 - rounded) + a1 * b2) + a2 * b1) + a2 * b2};
    }
  }

  friend Twofold operator+(Twofold a, Twofold b) {
    const Twofold s = sum(a.high, b.high);
    return ordered_sum(s.high, s.low + (a.low + b.low));
  }
  friend Twofold operator+(Twofold a, T b) {
    const Twofold s = sum(a.high, b);
    return ordered_sum(s.high, s.low + a.low);
  }
  friend Twofold operator*(Twofold a, Twofold b) {
    const Twofold p = loose_product(a, b);
    return ordered_sum(p.high, p.low);
  }
  friend Twofold operator/(Twofold a, Twofold b) {
    const T quotient = a.high / b.high;
    return ordered_sum(quotient, (a - b * quotient).high / b.high);
  }
  friend Twofold multiply_add(Twofold a, Twofold b, Twofold c) { return c + loose_product(a, b); }
  friend Twofold operator-(Twofold a) { return {-a.high, -a.low}; }
  friend Twofold operator-(Twofold a, Twofold b) { return a + -b; }
  Twofold& operator+=(Twofold b) { return *this = *this + b; }
  Twofold& operator-=(Twofold b) { return *this = *this - b; }
  Twofold& operator*=(Twofold b) { return *this = *this * b; }
  Twofold& operator/=(Twofold b) { return *this = *this / b; }
  friend bool operator==(Twofold a, Twofold b) { return a.high == b.high && a.low == b.low; }

 private:
  /// Veltkamp's split into two numbers of 26 bits, whose products are exact.
  static Twofold halves(T a) {
    const T spread = a * (0x1p27 + 1);
    const T top = spread - (spread - a);
    return {top, a - top};
  }

  static Twofold loose_product(Twofold a, Twofold b) {
    const Twofold p = product(a.high, b.high);
    return {p.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, p.low))};
  }
};

using Dd = Twofold<double>;

template <class Scalar>
inline constexpr bool kIsDd = std::is_same_v<Scalar, Dd>;

/// A vector of doubles, or of double-doubles.
template <class Scalar>
using Pack = std::conditional_t<kIsDd<Scalar>, Twofold<Vec>, Vec>;

inline Twofold<Vec> broadcast(Dd value) { return {broadcast(value.high), broadcast(value.low)}; }

inline Dd sum_lanes(Twofold<Vec> a) {
  std::array<Dd, kLanes> parts;  // NOLINT(*-member-init): filled next
  for (Index lane = 0; lane < kLanes; ++lane) parts[lane] = {a.high[lane], a.low[lane]};
  for (Index half = kLanes / 2; half > 0; half /= 2) {
    for (Index lane = 0; lane < half; ++lane) parts[lane] += parts[half + lane];
  }
  return parts[0];
}

/// The nearest float64, for code that is generic over the scalar type.
inline double rounded(double a) { return a; }
inline Vec rounded(Vec a) { return a; }
template <class T>
inline T rounded(Twofold<T> a) {
  return a.high;
}

inline bool is_zero(double a) { return a == 0; }
inline bool is_zero(Dd a) { return a.high == 0; }

inline double square_root(double a) { return std::sqrt(a); }

inline Dd square_root(Dd a) {
  if (a.high <= 0) return 0.0;
  const double root = std::sqrt(a.high);
  return Dd::ordered_sum(root, (a - Dd::product(root, root)).high / (2 * root));
}

/// a·2^exponent: std::ldexp, inlined for the exponents that a double can hold.
inline double scaled(double a, int exponent) {
  if (std::abs(exponent) > 1022) return std::ldexp(a, exponent);
  return a * std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

inline Dd scaled(Dd a, int exponent) { return {scaled(a.high, exponent), scaled(a.low, exponent)}; }

inline double square(double a) { return a * a; }
inline Vec square(Vec a) { return a * a; }

}  // namespace gramfit
