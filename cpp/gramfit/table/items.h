// One stored item of any type as a double-double, with no digit lost.
#pragma once

#include <Eigen/Core>
#include <array>
#include <limits>

#include "gramfit/table/field.h"

namespace gramfit {

/// Types with more digits than a double.
template <class T>
constexpr bool kIsLong = std::numeric_limits<T>::digits > std::numeric_limits<double>::digits;

/// A 64-bit integer, or a vector of them, given by its bits. Each half becomes a double by taking
/// the place of a significand, which any vector unit can.
template <class T, class Real, class Word>
Twofold<Real> from_halves(Word bits) {
  constexpr std::uint64_t kBias = std::is_signed_v<T> ? 1ULL << 63U : 0;
  bits ^= kBias;
  const auto top = std::bit_cast<Real>((bits >> 32U) | std::bit_cast<std::uint64_t>(0x1p84));
  const auto bottom =
      std::bit_cast<Real>((bits & 0xffffffffU) | std::bit_cast<std::uint64_t>(0x1p52));
  return Twofold<Real>::ordered_sum(top - (0x1p84 + static_cast<double>(kBias)), bottom - 0x1p52);
}

template <class T>
Dd exactly(const std::byte* at) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<double>((std::to_integer<int>(*at) + 255) >> 8);  // without a branch
  } else if constexpr (!kIsLong<T>) {
    return static_cast<double>(load<T>(at));
  } else if constexpr (std::is_integral_v<T>) {
    return from_halves<T, double>(load<std::uint64_t>(at));
  } else {
    const T value = load<T>(at);
    const auto high = static_cast<double>(value);
    return {high, std::isfinite(high) ? static_cast<double>(value - high) : 0.0};
  }
}

/// Calls action(T{}) with the C++ type of a field's items.
template <class Action>
void with_type(const Field& field, Action action) {
  const auto by_size = [&](auto... types) {
    (void)((sizeof types == field.item_size && (action(types), true)) || ...);
  };
  switch (field.kind) {
    case Field::Kind::kFloat:
      return by_size(double{}, float{}, Eigen::half{}, 0.0L);
    case Field::Kind::kSigned:
    case Field::Kind::kTime:
      return by_size(std::int64_t{}, std::int32_t{}, std::int16_t{}, std::int8_t{});
    case Field::Kind::kUnsigned:
      return by_size(std::uint64_t{}, std::uint32_t{}, std::uint16_t{}, std::uint8_t{});
    case Field::Kind::kBool:
      return action(bool{});
  }
}

/// An item of the other byte order.
template <class T>
Dd swapped_exactly(const std::byte* at) {
  std::array<std::uint64_t, ceil_divide(sizeof(T), 8)> words{};
  std::memcpy(words.data(), at, sizeof(T));
  std::ranges::reverse(words);
  for (std::uint64_t& word : words) word = __builtin_bswap64(word);
  return exactly<T>(reinterpret_cast<const std::byte*>(words.data()) + (sizeof words - sizeof(T)));
}

}  // namespace gramfit
