// Small systems solved side by side, one per vector lane, in double-double.
#pragma once

#include <array>
#include <functional>

#include "gramfit/many/ranges.h"

namespace gramfit {

using Lane = Twofold<Vec>;

/// One system's sums of products are packed as the lower triangle, in whole vectors: this calls
/// action(place, i, j) for each vector, which holds rows i, i + 1, … of column j.
template <class Action>
inline Index each_packed(Index columns, Action action) {
  Index place = 0;
  for (Index j = 0; j < columns; ++j) {
    for (Index i = j - j % kLanes; i < columns; i += kLanes) action(place++, i, j);
  }
  return place;
}

/// Queues Grams of shifted, unscaled columns, and writes their fits. A system that double-double
/// cannot settle, or that lies outside its range, is handed to `refit`.
class LaneSolver {
 public:
  LaneSolver(const Basis& basis, const Objective& objective, const VectorXd& rounding,
             const Ranges& ranges, const RangeFits& out, std::function<void(Index)> refit);

  /// Queues range i, whose packed sums are a + b; `basis` has its shifts.
  void add(Index range, const Basis& basis, const Lane* a, const Lane* b);

  /// Solves what is queued.
  void flush();

 private:
  using Mask = decltype(Vec{} < Vec{});

  /// An entry of the binomial map to the unshifted terms: entry `raised` less the shift times entry
  /// `kept`, both of the parent's column, or −1 for none.
  struct Entry {
    Index row;
    Index column;
    Index raised;
    Index kept;
  };

  Lane& at(Index i, Index j) { return matrix_[i + j * columns_]; }
  void form_map();
  void add_penalty();
  void measure_columns();
  void factor();
  [[nodiscard]] Vec combined_size(Index j, const std::vector<Vec>& squares);
  void unshift(Index j);
  void write_target(Index target);

  const Terms& terms_;
  Index columns_;
  Objective objective_;
  const VectorXd& rounding_;
  const Ranges& ranges_;
  RangeFits out_;
  std::function<void(Index)> refit_;
  std::vector<Entry> entries_;

  Index queued_ = 0;
  std::array<Index, kLanes> queue_{};
  Vec counts_{};
  Vec distortion_{};
  Mask dependent_{};
  Mask doubtful_{};
  std::vector<Lane> matrix_, map_, reciprocals_, raw_;
  std::vector<Vec> shifts_, squares_, errors_, noise_, variances_, totals_;
};

}  // namespace gramfit
