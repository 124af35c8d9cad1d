#include "gramfit/table/random.h"

#include <algorithm>
#include <bit>
#include <numbers>

namespace gramfit {
namespace {

constexpr auto kOneBits = std::bit_cast<std::uint64_t>(1.0);

template <std::size_t kSize>
Vec polynomial(const std::array<double, kSize>& coefficients, Vec x) {
  // Even and odd powers run as two chains, which halves the latency.
  const Vec x2 = x * x;
  Vec even = broadcast(coefficients[kSize - 2]);
  Vec odd = broadcast(coefficients[kSize - 1]);
  for (std::size_t k = kSize - 2; k > 0; k -= 2) {
    even = multiply_add(even, x2, broadcast(coefficients[k - 2]));
    odd = multiply_add(odd, x2, broadcast(coefficients[k - 1]));
  }
  return multiply_add(odd, x, even);
}

/// Coefficients in x² of Taylor's series for cos x (first = 0) or sin(x)/x (first = 1).
constexpr std::array<double, 8> taylor(int first) {
  std::array<double, 8> series{1};
  for (int k = 1; k < 8; ++k) series[k] = -series[k - 1] / ((2 * k + first - 1) * (2 * k + first));
  return series;
}

/// log x = e·log 2 + 2·atanh((m − 1)/(m + 1)), where x = m·2^e with m in [√½, √2).
Vec logarithm(Vec x) {
  constexpr std::array kAtanh{2.0,      2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,
                              2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19};
  constexpr auto kLowest = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
  const Bits biased = (std::bit_cast<Bits>(x) + (kOneBits - kLowest)) >> 52U;
  const auto m = std::bit_cast<Vec>(std::bit_cast<Bits>(x) - (biased << 52U) + kOneBits);
  const Vec e = std::bit_cast<Vec>(biased | std::bit_cast<std::uint64_t>(0x1p52)) - (0x1p52 + 1023);
  const Vec s = (m - 1) / (m + 1);
  return multiply_add(e, broadcast(std::numbers::ln2), s * polynomial(kAtanh, s * s));
}

}  // namespace

void Random::uniform(std::span<double> out, double low, double width) {
  constexpr Index kVectors = kGenerators / kLanes;
  auto [a, b, c, counter] = load<std::array<std::array<Bits, kVectors>, 4>>(state_.data());
  for (Index i = 0; i < std::ssize(out); i += kGenerators) {
    for (Index v = 0; v < kVectors; ++v) {
      const Bits draw = a[v] + b[v] + counter[v];
      counter[v] += 1;
      a[v] = b[v] ^ (b[v] >> 11U);
      b[v] = c[v] + (c[v] << 3U);
      c[v] = ((c[v] << 24U) | (c[v] >> 40U)) + draw;
      const Vec u = std::bit_cast<Vec>((draw >> 12U) | kOneBits) - 1;
      store(&out[i + v * kLanes], low + width * u);
    }
  }
  state_ = std::bit_cast<State>(std::array{a, b, c, counter});
}

void Random::normal(std::span<double> out) {
  static constexpr auto kCosine = taylor(0);
  static constexpr auto kSine = taylor(1);
  uniform(out);
  const Index half = std::ssize(out) / 2;
  for (Index i = 0; i < half; i += kLanes) store(&out[i], -2 * logarithm(1 - load(&out[i])));
  for (Index i = 0; i < half; i += kLanes) {
    // The angle is 2π(u − ½). Its quarter is small enough for the series; then double it twice.
    const Vec quarter = (load(&out[half + i]) - 0.5) * (std::numbers::pi / 2);
    Vec cosine = polynomial(kCosine, quarter * quarter);
    Vec sine = polynomial(kSine, quarter * quarter) * quarter;
    for (int doubling = 0; doubling < 2; ++doubling) {
      const Vec twice = sine + sine;
      const Vec next = multiply_add(-twice, sine, broadcast(1));
      sine = twice * cosine;
      cosine = next;
    }
    const Vec radius = square_root(load(&out[i]));
    store(&out[i], radius * cosine);
    store(&out[half + i], radius * sine);
  }
}

void Random::shuffle(std::span<Index> items) {
  constexpr Index kBatch = 16 * kGroup;
  std::array<double, kBatch> u{};
  for (Index start = 0; start < std::ssize(items); start += kBatch) {
    const Index count = std::min(kBatch, std::ssize(items) - start);
    uniform(std::span(u).first(round_up(count, kGroup)));
    for (Index k = 0; k < count; ++k) {
      const Index i = start + k;
      std::swap(items[i], items[static_cast<Index>(u[k] * static_cast<double>(i + 1))]);
    }
  }
}

}  // namespace gramfit
