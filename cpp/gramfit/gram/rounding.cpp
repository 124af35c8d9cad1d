#include "gramfit/gram/rounding.h"

#include "gramfit/tiles/scan.h"
#include "gramfit/tiles/split.h"

namespace gramfit {

void Rounding::merge(const Rounding& other) {
  resolution = std::max(resolution, other.resolution);
  if (units.size() == 0 || other.units.size() == 0) {
    *this = {};
    return;
  }
  const Index features = std::min(units.size(), other.units.size());
  units = units.head(features).cwiseMax(other.units.head(features)).eval();
  if (other.nonzeros.size() == 0) return;
  if (nonzeros.size() == 0) log_sizes = nonzeros = VectorXd::Zero(features);
  log_sizes = (log_sizes.head(features) + other.log_sizes.head(features)).eval();
  nonzeros = (nonzeros.head(features) + other.nonzeros.head(features)).eval();
}

Rounding measure_rounding(const Table& table, Rows rows, const Workers& workers) {
  // A rounded value leaves the last sixth of its significand empty by chance: one time in 16 for
  // float32, which then still holds 999,999.
  constexpr int kEmptyShare = 6;
  struct Tally {
    std::uint64_t bits = 0;  // all significands, or-ed
    Index exponents = 0;
    Index nonzeros = 0;

    void add(double value) {
      const auto more = std::bit_cast<std::uint64_t>(std::abs(value));
      bits |= more;
      exponents += static_cast<Index>(more >> 52U);
      nonzeros += more != 0 ? 1 : 0;
    }
  };
  std::vector<Tally> totals(total_width(table.features));
  std::optional<SplitTable> split;
  if (has_sparse_block(table)) {
    each_nonzero(split.emplace(table), rows, false,
                 [&](Index, Index feature, double value) { totals[feature].add(value); });
  }
  const Table& dense = split ? split->dense : table;
  const Index features = total_width(dense.features);
  scan(dense, rows, 0, workers, [&](Tasks& tasks, auto each_tile) {
    std::vector<Tally> block(features);
    each_tile([&](const Tile<double>& tile, Rows) {
      for (Index f = 0; f < features; ++f) {
        Tally tally = block[f];
        for (Index i = 0; i < tile.rows; ++i) {
          tally.add(tile.high(i, 0) != 0 ? tile.high(i, 1 + f) : 0);
        }
        block[f] = tally;
      }
    });
    tasks.in_order([&] {
      for (Index f = 0; f < features; ++f) {
        Tally& total = totals[split ? split->variables[f] : f];
        total = {total.bits | block[f].bits, total.exponents + block[f].exponents,
                 total.nonzeros + block[f].nonzeros};
      }
    });
  });

  Rounding rounding{table.feature_rounding(), VectorXd(totals.size()), VectorXd(totals.size())};
  for (Index f = 0; const Field& field : table.features) {
    for (const Index end = f + field.width; f < end; ++f) {
      const int used = 53 - std::countr_zero(totals[f].bits | (1ULL << 52U));
      const int stored = field.significand_bits();
      if (stored > 0 && used <= stored - stored / kEmptyShare) rounding.units[f] = 0;
      rounding.log_sizes[f] = static_cast<double>(totals[f].exponents - 1023 * totals[f].nonzeros);
      rounding.nonzeros[f] = static_cast<double>(totals[f].nonzeros);
    }
  }
  return rounding;
}

}  // namespace gramfit
