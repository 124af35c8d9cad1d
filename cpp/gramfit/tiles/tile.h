// A few hundred rows of the design, column-major and in cache: all of it that ever exists.
#pragma once

#include <vector>

#include "gramfit/base/matrix.h"
#include "gramfit/table/field.h"

namespace gramfit {

inline constexpr Index kTileRows = 256;

/// Tiles are padded with zero rows to a multiple of this, so that no loop over one has a tail.
inline constexpr Index kRowGroup = 4 * kLanes;

/// Rows cut into tiles that fit in a cache, and those into tasks.
struct RowBlocks {
  static constexpr Index kFirstCache = 2560;    // doubles, leaving room for what streams past
  static constexpr Index kSecondCache = 65536;  // likewise

  RowBlocks(Rows rows, Index columns, Index cache = kSecondCache)
      : rows(rows),
        tile_rows(
            std::clamp<Index>(std::bit_floor<std::size_t>(cache / columns), kRowGroup, kTileRows)),
        task_rows(round_up(std::clamp<Index>(2 * kSecondCache / columns, 1, 16 * kTileRows),
                           tile_rows)) {}

  [[nodiscard]] Index count() const { return ceil_divide(rows.count, task_rows); }
  [[nodiscard]] Index capacity() const { return std::min(rows.count, tile_rows); }

  /// Calls visit(rows) for the tiles of one task.
  template <class Visit>
  void each_tile(Index task, Visit visit) const {
    const Rows block = rows.slice(task * task_rows, task_rows);
    for (Index start = 0; start < block.count; start += tile_rows) {
      visit(block.slice(start, tile_rows));
    }
  }

  Rows rows;
  Index tile_rows;
  Index task_rows;
};

template <class Scalar>
struct Tile {
  MatrixXd high;
  MatrixXd low;  ///< empty unless Scalar is Dd
  Index rows = 0;
  Index padded = 0;
  Index live = 0;   ///< rows that have weight
  Index ones = -1;  ///< if column 0 is known to hold this many ones and then padding, their number
  double log_roots = 0;         ///< Σ log(root weight) over those
  std::vector<Span> lookahead;  ///< the memory that the next tile will come from

  Tile(Index capacity, Index columns) {
    // An odd number of cache lines per column spreads a row over all of the cache's sets.
    constexpr Index kLine = kCacheLine / sizeof(double);
    const Index stride = (ceil_divide(round_up(capacity, kRowGroup), kLine) | 1) * kLine;
    high = large_matrix<double>(stride, columns);
    if constexpr (kIsDd<Scalar>) low = large_matrix<double>(stride, columns);
  }

  [[nodiscard]] Index columns() const { return high.cols(); }

  void set_rows(Index count) {
    rows = live = count;
    log_roots = 0;
    padded = round_up(count, kRowGroup);
  }

  /// Column j by value, so that a loop keeps its pointers in registers.
  struct Column {
    double* high;
    double* low;

    Pack<Scalar> operator[](Index i) const {
      if constexpr (kIsDd<Scalar>) {
        return {load(high + i), load(low + i)};
      } else {
        return load(high + i);
      }
    }

    void set(Index i, Pack<Scalar> value) const {
      store(high + i, rounded(value));
      if constexpr (kIsDd<Scalar>) store(low + i, value.low);
    }
  };

  Column column(Index j) {
    return {high.col(j).data(), kIsDd<Scalar> ? low.col(j).data() : nullptr};
  }

  [[nodiscard]] Scalar at(Index i, Index j) const {
    if constexpr (kIsDd<Scalar>) {
      return {high(i, j), low(i, j)};
    } else {
      return high(i, j);
    }
  }

  void set(Index i, Index j, Scalar value) {
    high(i, j) = rounded(value);
    if constexpr (kIsDd<Scalar>) low(i, j) = value.low;
  }

  /// Column j rounded to float64, without the padding.
  auto values(Index j) { return high.col(j).head(rows).array(); }
};

}  // namespace gramfit
