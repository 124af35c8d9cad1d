// The random stream: eight SFC64 generators taken in turn, whatever the vector width.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "gramfit/base/simd.h"

namespace gramfit {

class Random {
 public:
  static constexpr Index kGenerators = 8;
  /// Draws come in multiples of this: a radius and an angle from each generator.
  static constexpr Index kGroup = 2 * kGenerators;
  /// The words a, b, c and counter, each for all generators.
  using State = std::array<std::uint64_t, 4 * kGenerators>;

  explicit Random(const State& state) : state_(state) {}

  /// low + width·u, where u in [0, 1) is the top 52 bits of a draw.
  void uniform(std::span<double> out, double low = 0, double width = 1);

  /// Box and Muller's transform of uniforms: the first half give radii, the second half angles.
  void normal(std::span<double> out);

  /// Fisher and Yates' shuffle: for i = 0, 1, …, swaps item i with item ⌊u·(i + 1)⌋.
  void shuffle(std::span<Index> items);

 private:
  State state_;
};

}  // namespace gramfit
