// Factors whose effects are taken out of a table's columns as they are read.
#pragma once

#include <cstdint>
#include <vector>

#include "gramfit/base/simd.h"

namespace gramfit {

using Level = std::int32_t;

/// Each row's level in some factors. The levels of all factors share one numbering, in which
/// factor f has those from starts[f] to starts[f + 1]. It owns no codes.
struct FactorCodes {
  std::vector<const Level*> codes;  ///< from 0 within each factor, also at rows without weight
  std::vector<Index> starts{0};

  [[nodiscard]] Index factors() const { return std::ssize(starts) - 1; }
  [[nodiscard]] Index levels() const { return starts.back(); }
  [[nodiscard]] Index levels(Index f) const { return starts[f + 1] - starts[f]; }
};

/// Numbers that belong to one level lie side by side, padded to whole Quads.
constexpr Index level_stride(Index columns) { return round_up(columns, 4); }

/// The effects of each level on each column of one basis, before weighing. It owns none of them.
struct Absorbed {
  FactorCodes factors;
  const double* high = nullptr;  ///< level_stride() numbers for each level; null while all are 0
  const double* low = nullptr;   ///< null unless the columns cancel beyond float64
  std::vector<Index> explained;  ///< the columns of which nothing is left
};

}  // namespace gramfit
