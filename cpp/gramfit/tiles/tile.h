// A few hundred rows of the design, column-major and in cache: all of it that ever exists.
#pragma once

#include <vector>

#include "gramfit/base/matrix.h"
#include "gramfit/table/field.h"

namespace gramfit {

inline constexpr Index kTileRows = 256;

/// Tiles are padded with zero rows to a multiple of this, so that no loop over one has a tail.
inline constexpr Index kRowGroup = 4 * kLanes;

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
    high.resize(stride, columns);
    if constexpr (kIsDd<Scalar>) low.resize(stride, columns);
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

  /// Column j rounded to float64, without the padding.
  auto values(Index j) { return high.col(j).head(rows).array(); }
};

}  // namespace gramfit
