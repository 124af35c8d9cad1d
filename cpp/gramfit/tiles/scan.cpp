#include "gramfit/tiles/scan.h"

#include "gramfit/tiles/split.h"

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

// NOLINTNEXTLINE(misc-no-recursion): the dense block has no sparse one
void check_blocks(const Table& table, Rows rows, const Workers& workers) {
  SplitTable split(table);
  split.forget_dummies();
  std::optional<BadValue> first;
  try {
    check_values(split.dense, rows, workers);
  } catch (const BadValue& bad) {
    split.variables.push_back(table.variables());  // the weights
    first.emplace(bad.row, split.variables[bad.column], bad.value);
  }
  each_nonzero(split, rows, false, [&](Index row, Index feature, double value) {
    if (!std::isfinite(value) && (!first || row < first->row)) first.emplace(row, feature, value);
  });
  if (first) throw BadValue(*first);
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): as check_blocks()
void check_values(const Table& table, Rows rows, const Workers& workers) {
  if (has_sparse_block(table)) return check_blocks(table, rows, workers);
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

// NOLINTNEXTLINE(misc-no-recursion): the dense block has no sparse one
void mark_missing(const Table& table, bool* keep, const Workers& workers) {
  if (has_sparse_block(table)) {
    SplitTable split(table);
    split.forget_dummies();
    each_nonzero(split, table.all(), true, [&](Index row, Index, double value) {
      if (std::isnan(value)) keep[row] = false;
    });
    return mark_missing(split.dense, keep, workers);
  }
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
