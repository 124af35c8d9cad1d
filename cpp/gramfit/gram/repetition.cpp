#include "gramfit/gram/repetition.h"

#include <array>
#include <span>

#include "gramfit/tiles/centring.h"

namespace gramfit {
namespace {

/// The chance that two of these values are the same and too long to be summed exactly.
double repetition_rate(const double* values, Index count) {
  constexpr unsigned kBits = 9;
  struct Slot {
    float value;
    int seen;
  };
  std::array<Slot, 1U << kBits> slots{};
  double pairs = 0;
  for (const double value : std::span(values, count)) {
    const auto narrow = static_cast<float>(value);
    if (narrow == value) continue;
    Slot& slot = slots[(std::bit_cast<std::uint64_t>(value) * 0x9e3779b97f4a7c15U) >> (64 - kBits)];
    if (slot.value != narrow) slot = {narrow, 0};
    pairs += slot.seen++;
  }
  return 2 * pairs / static_cast<double>(count * (count - 1));
}

}  // namespace

void add_repetition_noise(const Design& design, Rows rows, Sums<Dd>& sums) {
  constexpr double kBias = 12 * kUnit;  // of a sum of one product, repeated
  constexpr Index kLeastTiles = 16;     // fewer have not been credited with much averaging
  const Index count = std::min(rows.count / kTileRows, kTileRows);
  if (count < kLeastTiles) return;
  std::array<Index, kTileRows> picks{};
  Tile<double> tile(count, design.columns());
  design.fill(spread_sample(rows, std::span(picks).first(count)), tile);
  for (Index j = 0; j < tile.columns(); ++j) {
    const double bias = kBias * std::sqrt(repetition_rate(tile.high.col(j).data(), count));
    sums.noise[j] = std::sqrt(square(sums.noise[j]) + bias * sums.diagonal(j).high);
  }
}

}  // namespace gramfit
