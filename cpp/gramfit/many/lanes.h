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

/// What the rank rule needs to know of each feature's stored values.
struct FeatureLimits {
  VectorXd rounding;  ///< Field::rounding()
  VectorXd typical_sizes;
  VectorXd moderate_spreads;  ///< up to which nothing can hide below the noise of the sums

  /// The rank of all the rows, with any intercept. No range has more. It is costly at first.
  std::function<Index()> whole_rank;
};

/// Queues Grams of shifted, unscaled columns, and writes their fits. It applies the rank rule
/// and the error model of the exact solver, and hands to `refit` any system that they do not settle
/// with room to spare, or that lies outside double-double's range.
class LaneSolver {
 public:
  LaneSolver(const Basis& basis, const Objective& objective, const FeatureLimits& limits,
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
  void factor(bool penalised);
  [[nodiscard]] Vec combined_size(Index j, const std::vector<Vec>& squares);
  void unshift(Index j);
  void set_aside(Index j, Mask dependent, Vec slack);
  [[nodiscard]] Mask spans_constant();
  void write_target(Index target, Mask centred);

  const Terms& terms_;
  Index columns_;
  Objective objective_;
  const FeatureLimits& limits_;
  const Ranges& ranges_;
  RangeFits out_;
  std::function<void(Index)> refit_;
  std::vector<Entry> entries_;

  Index queued_ = 0;
  std::array<Index, kLanes> queue_{};
  Vec counts_{};
  Vec rank_{};
  Vec distortion_{};  // K of the error model
  Vec blur_{};        // the same, with the rounding of the stored values counted as noise
  Mask dependent_{};
  Mask delicate_{};  // a dependence other than a column of zeros
  Mask suspect_{};   // or one that may hide something
  Mask doubtful_{};
  std::vector<Mask> undetermined_;
  std::vector<Lane> matrix_, map_, reciprocals_, raw_, unknown_;
  std::vector<Vec> shifts_, squares_, errors_, noise_, variances_, centred_, uncentred_;
};

}  // namespace gramfit
