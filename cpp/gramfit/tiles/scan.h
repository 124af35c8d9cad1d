// Reading all the variables of a table, without powers or shifts, on several threads.
#pragma once

#include "gramfit/base/parallel.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// The variables alone, as stored but for a factor 2^exponent.
inline Basis plain_basis(const Table& table, int exponent) {
  return {Terms::linear(total_width(table.features)),
          std::vector<Basis::Axis>(table.variables(), {.exponent = exponent})};
}

inline RowBlocks scan_blocks(const Table& table, Rows rows) {
  return {rows, 1 + table.variables()};
}

/// Runs block(tasks, each_tile) as one task for each of scan_blocks(). There, each_tile(visit)
/// calls visit(tile, its rows) with the root weights in column 0 and the variables after them.
template <class Block>
void scan(const Table& table, Rows rows, int exponent, const Workers& workers, Block block) {
  const Basis plain = plain_basis(table, exponent);
  const Design design(table, plain);
  const RowBlocks blocks = scan_blocks(table, rows);
  const auto cycles = static_cast<double>(rows.count * design.columns());
  share(workers.for_cycles(cycles), blocks.count(), [&](Tasks& tasks) {
    Tile<double> tile(blocks.capacity(), design.columns());
    while (tasks.next()) {
      block(tasks, [&](auto visit) {
        blocks.each_tile(tasks.index(), [&](Rows part) {
          design.read(part, tile);
          visit(tile, part);
        });
      });
    }
  });
}

/// Throws BadValue for the first negative or non-finite weight, or non-finite value with weight.
void check_values(const Table& table, Rows rows, const Workers& workers);

/// Clears keep[i] for each row that holds a NaN.
void mark_missing(const Table& table, bool* keep, const Workers& workers);

}  // namespace gramfit
