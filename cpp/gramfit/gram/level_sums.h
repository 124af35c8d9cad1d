// Sums of rows by level: the products of dummies, or of any sparse columns, with dense ones.
//
// The threads first fill a slab of rows together. Then each adds to the sums of the levels that it
// owns. No sum is kept twice, and each is added to in the order of the rows, so its bits do not
// depend on the number of threads.
#pragma once

#include <bit>

#include "gramfit/gram/accumulate.h"
#include "gramfit/table/absorbed.h"

namespace gramfit {

/// A few numbers for each of many levels or rows, in float64 or double-double.
struct LevelMatrix {
  MatrixXd high;  ///< level_stride() × levels
  MatrixXd low;   ///< likewise, or empty

  LevelMatrix() = default;

  /// Of zeros.
  LevelMatrix(Index columns, Index levels, bool twofold);

  [[nodiscard]] Dd at(Index column, Index level) const {
    return {high(column, level), low.size() > 0 ? low(column, level) : 0};
  }

  /// In double-double if this one is.
  void add(const LevelMatrix& other);

  /// Copies a tile's rows to the places from `first` on.
  template <class Scalar>
  void set_rows(Index first, const Tile<Scalar>& tile);
};

/// Adds multiples of a slab's rows to sums. It holds by value what its loop needs.
template <class Sum, class Row>
class LevelAdder {
 public:
  LevelAdder(LevelMatrix& sums, const LevelMatrix& slab)
      : sum_high_(sums.high.data()),
        sum_low_(sums.low.data()),
        row_high_(slab.high.data()),
        row_low_(slab.low.data()),
        stride_(slab.high.rows()) {}

  /// Column 0 of a row.
  [[nodiscard]] double root_weight(Index row) const { return row_high_[row * stride_]; }

  void expect(Index level) const { __builtin_prefetch(sum_high_ + level * stride_); }

  void operator()(Index level, Sum factor, Index row) const {
    const Index to = level * stride_;
    const Index from = row * stride_;
    const auto add = [&](Index q) {
      const Quad value = load<Quad>(row_high_ + from + q);
      const Quad sum = load<Quad>(sum_high_ + to + q);
      if constexpr (kIsDd<Sum>) {
        const Twofold<Quad> total = multiply_add(
            Twofold<Quad>(factor.high - Quad{}, factor.low - Quad{}),
            Twofold<Quad>(value, kIsDd<Row> ? load<Quad>(row_low_ + from + q) : Quad{}),
            Twofold<Quad>(sum, load<Quad>(sum_low_ + to + q)));
        store(sum_high_ + to + q, total.high);
        store(sum_low_ + to + q, total.low);
      } else {
        store(sum_high_ + to + q, multiply_add(factor - Quad{}, value, sum));
      }
    };
    add(0);  // most rows are too short to repay a loop
    if (stride_ > 4) add(4);
    for (Index q = 8; q < stride_; q += 4) add(q);
  }

 private:
  double* sum_high_;
  double* sum_low_;
  const double* row_high_;
  const double* row_low_;
  Index stride_;
};

/// One of `count` shares of the levels, where `count` is a power of two.
struct Owner {
  Index index;
  Index count;

  /// Neighbouring levels go together, so that no two owners write to one cache line.
  [[nodiscard]] bool owns(Index level) const { return ((level >> 3) & (count - 1)) == index; }

  /// Enough owners for each of so many jobs to keep the threads busy. Each reads all of the codes.
  static Index needed(const Workers& workers, Index jobs) {
    constexpr Index kMost = 16;
    return std::min<Index>(std::bit_ceil<std::size_t>(ceil_divide(workers.threads, jobs)), kMost);
  }
};

/// The rows in a slab of so many columns.
Index slab_rows(Index columns);

/// sum_products(), `step` rows at a time. After each, scatter(first row, rows, their copy) runs.
template <class Scalar>
Products sum_by_slabs(Index rows, Index step, Index terms, Index columns,
                      const std::function<Filler<Scalar>()>& make_filler,
                      const std::function<void(Index, Index, const LevelMatrix&)>& scatter,
                      const Workers& workers);

}  // namespace gramfit
