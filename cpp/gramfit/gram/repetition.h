// How far to trust float64 sums of columns with few distinct values.
#pragma once

#include "gramfit/gram/sums.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// A product that recurs is rounded the same way each time, so the errors of prices, doses and
/// settings do not average out over the tiles.
void add_repetition_noise(const Design& design, Rows rows, Sums<Dd>& sums);

}  // namespace gramfit
