// How far to trust float64 sums, beyond the noise of their tiles.
#pragma once

#include "gramfit/gram/gram.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// A product that recurs is rounded the same way each time, so the errors of columns with few
/// distinct values (prices, doses, settings) do not average out over the tiles.
void add_repetition_noise(const Design& design, Rows rows, Gram& gram);

/// How far float64 sums may be off for any fit that they take part in, relative to its standard
/// errors or its residual. This does not depend on the basis, so it outlives merging.
double worst_error(const Gram& gram, const Workers& workers);

}  // namespace gramfit
