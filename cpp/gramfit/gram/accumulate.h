// One threaded pass over tiles, into their sums of products.
#pragma once

#include <functional>

#include "gramfit/base/parallel.h"
#include "gramfit/gram/kernel.h"

namespace gramfit {

/// Fills a tile with the rows from `start` on: kTileRows of them, or what is left.
template <class Scalar>
using Filler = std::function<void(Index start, Tile<Scalar>& tile)>;

/// The sums of a matrix whose first `terms` columns are not targets, with the noise of summing them
/// in Scalar. Each thread gets a filler of its own.
template <class Scalar>
Products sum_products(Index rows, Index terms, Index columns,
                      const std::function<Filler<Scalar>()>& make_filler, const Workers& workers);

}  // namespace gramfit
