// The sums of overlapping ranges, without ever subtracting.
//
// A segment is a run of ranges that all hold one row, the pivot. Each is then a suffix of the rows
// before the pivot plus a prefix of the rows from it on, and both kinds are running sums. A value
// takes part only in the ranges that hold it, and the cost per range is constant. The pivot's
// values are the shifts: being in every range, they are never far from its mean.
#pragma once

#include "gramfit/gram/kernel.h"
#include "gramfit/many/lanes.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// One thread's scratch space.
class SegmentSummer {
 public:
  SegmentSummer(const Table& table, const Ranges& ranges, const Basis& raw, bool shifted);

  /// Queues ranges first..end − 1, of which the first one's last row is the pivot.
  void queue(Index first, Index end, LaneSolver& solver, const Workers& workers);

 private:
  void queue_alone(const Design& design, Index range, LaneSolver& solver);
  void sum_suffixes(const Design& design, Rows rows, const Lane* later);

  Lane* nth(std::vector<Lane>& sums, Index n) const { return &sums[n * zeros_.size()]; }

  const Table& table_;
  const Ranges& ranges_;
  Design raw_design_;
  Basis basis_;
  bool shifted_;
  Kernel<Dd> kernel_;
  Tile<Dd> ahead_;
  Products products_;
  std::vector<Lane> row_, zeros_, prefix_;
  std::vector<Lane> suffixes_;     // one per row of a tile
  std::vector<Lane> checkpoints_;  // one per tile, of the rows after it
};

}  // namespace gramfit
