#include "gramfit/tiles/scan.h"

namespace gramfit {
namespace {

double weight_at(const Table& table, Index row) {
  double weight = 1;
  if (table.weights) table.weights->read({row, 1}, Destination::plain(&weight));
  return weight;
}

/// Whether the tile holds only finite values: 0·x is NaN for any other.
bool all_finite(Tile<double>& tile) {
  return (tile.high.topRows(tile.padded).array() * 0).sum() == 0;
}

}  // namespace

void check_values(const Table& table, Rows rows, const Workers& workers) {
  scan(table, rows, 0, workers, [&](Tasks& tasks, auto each_tile) {
    std::optional<BadValue> first;
    each_tile([&](Tile<double>& tile, Rows part) {
      if (first || all_finite(tile)) return;
      for (Index i = 0; i < part.count && !first; ++i) {
        if (!std::isfinite(tile.high(i, 0))) {
          first.emplace(part[i], table.variables(), weight_at(table, part[i]));
        }
        for (Index j = 1; j < tile.columns() && tile.high(i, 0) != 0 && !first; ++j) {
          if (!std::isfinite(tile.high(i, j))) first.emplace(part[i], j - 1, tile.high(i, j));
        }
      }
    });
    tasks.in_order([&] {
      if (first) throw BadValue(*first);
    });
  });
}

void mark_missing(const Table& table, bool* keep, const Workers& workers) {
  scan(table, table.all(), 0, workers, [&](Tasks&, auto each_tile) {
    each_tile([&](Tile<double>& tile, Rows part) {
      if (all_finite(tile)) return;
      for (Index j = 0; j < tile.columns(); ++j) {
        for (Index i = 0; i < part.count; ++i) {
          // The root of a negative weight is NaN too, but that is an error and not a gap.
          if (std::isnan(tile.high(i, j)) && (j > 0 || std::isnan(weight_at(table, part[i])))) {
            keep[part[i]] = false;
          }
        }
      }
    });
  });
}

}  // namespace gramfit
