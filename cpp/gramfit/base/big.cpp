#include "gramfit/base/big.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

namespace gramfit {
namespace {

__extension__ using Uint128 = unsigned __int128;

/// Each of Newton's steps doubles the digits of a double-double guess: 32, 64, 128, 256.
constexpr int kNewtonSteps = 3;

/// The 64 bits that begin `shift` bits up in the pair, for a shift of 0 to 63.
std::uint64_t window(std::uint64_t high, std::uint64_t low, unsigned shift) {
  return (low >> shift) | (high << 1U << (63 - shift));
}

}  // namespace

Big::Big(double value) {
  if (value == 0) return;
  if (!std::isfinite(value)) throw std::range_error("the sums overflow float64");
  limbs_.back() = static_cast<std::uint64_t>(std::frexp(std::abs(value), &exponent_) * 0x1p63) * 2;
  negative_ = value < 0;
}

Big Big::from_integer(Int128 value, int exponent) {
  const auto size = static_cast<Uint128>(value < 0 ? -value : value);
  Guarded words{};
  words[kLimbs] = static_cast<std::uint64_t>(size >> 64U);
  words[kLimbs - 1] = static_cast<std::uint64_t>(size);
  return normalised(words, exponent + 128, value < 0);
}

Big::operator Dd() const {
  const auto first = static_cast<double>(limbs_[kLimbs - 1] >> 11U);
  const auto second = static_cast<double>(window(limbs_[kLimbs - 1], limbs_[kLimbs - 2], 11));
  const Dd size = scaled(Dd::ordered_sum(first, second * 0x1p-64), exponent_ - 53);
  return negative_ ? -size : size;
}

Big Big::normalised(const Guarded& words, int exponent, bool negative) {
  Big result;
  int top = kLimbs;
  while (top >= 0 && words[top] == 0) --top;
  if (top < 0) return result;
  const int zeros = std::countl_zero(words[top]);
  for (int i = 0; i < kLimbs && i <= top; ++i) {
    const std::uint64_t next = i < top ? words[top - i - 1] : 0;
    result.limbs_[kLimbs - 1 - i] = (words[top - i] << zeros) | (next >> 1U >> (63 - zeros));
  }
  result.exponent_ = exponent - 64 * (kLimbs - top) - zeros;
  result.negative_ = negative;
  return result;
}

Big operator+(const Big& a, const Big& b) {
  constexpr int kLimbs = Big::kLimbs;
  if (is_zero(a)) return b;
  if (is_zero(b)) return a;
  const bool ordered = a.exponent_ != b.exponent_
                           ? a.exponent_ > b.exponent_
                           : !std::ranges::lexicographical_compare(std::views::reverse(a.limbs_),
                                                                   std::views::reverse(b.limbs_));
  const Big& large = ordered ? a : b;
  const Big& small = ordered ? b : a;
  const auto gap = static_cast<unsigned>(large.exponent_ - small.exponent_);
  if (gap >= 64 * kLimbs) return large;

  // Subtracting is adding the complement and 1.
  const std::uint64_t flip = a.negative_ != b.negative_ ? ~std::uint64_t{0} : 0;
  const auto limb = [&](unsigned i) { return i < kLimbs ? small.limbs_[i] : 0; };
  Big::Guarded words;  // NOLINT(*-member-init): filled next
  Uint128 carry = flip & 1U;
#pragma GCC unroll 8
  for (unsigned i = 0; i < kLimbs; ++i) {
    carry += large.limbs_[i];
    carry += window(limb(i + gap / 64 + 1), limb(i + gap / 64), gap % 64) ^ flip;
    words[i] = static_cast<std::uint64_t>(carry);
    carry >>= 64U;
  }
  words[kLimbs] = static_cast<std::uint64_t>(carry) + flip;
  return Big::normalised(words, large.exponent_ + 64, large.negative_);
}

Big operator*(const Big& a, const Big& b) {
  constexpr int kLimbs = Big::kLimbs;
  if (is_zero(a) || is_zero(b)) return {};
  Big::Guarded words{};  // the leading half of the product
#pragma GCC unroll 8
  for (int i = 0; i < kLimbs; ++i) {
    if (a.limbs_[i] == 0) continue;
    std::uint64_t carry = 0;
#pragma GCC unroll 8
    for (int k = 0; k <= i; ++k) {
      const Uint128 sum = Uint128{a.limbs_[i]} * b.limbs_[kLimbs - 1 - i + k] + words[k] + carry;
      words[k] = static_cast<std::uint64_t>(sum);
      carry = static_cast<std::uint64_t>(sum >> 64U);
    }
    words[i + 1] = carry;
  }
  return Big::normalised(words, a.exponent_ + b.exponent_, a.negative_ != b.negative_);
}

Big operator/(const Big& a, const Big& b) {
  const Big fraction = scaled(b, -b.exponent_);
  Big inverse = Dd(1.0) / static_cast<Dd>(fraction);
  for (int step = 0; step < kNewtonSteps; ++step) inverse += inverse * (1.0 - fraction * inverse);
  return scaled(a * inverse, -b.exponent_);
}

Big square_root(const Big& a) {
  if (is_zero(a) || a.negative_) return {};
  const int half = a.exponent_ / 2;
  const Big fraction = scaled(a, -2 * half);
  Big inverse = Dd(1.0) / square_root(static_cast<Dd>(fraction));
  for (int step = 0; step < kNewtonSteps; ++step) {
    inverse += scaled(inverse * (1.0 - fraction * inverse * inverse), -1);
  }
  return scaled(fraction * inverse, half);
}

}  // namespace gramfit
