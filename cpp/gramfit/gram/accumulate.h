// One threaded pass over tiles, into their sums of products.
#pragma once

#include <functional>

#include "gramfit/base/parallel.h"
#include "gramfit/gram/kernel.h"

namespace gramfit {

/// Fills a tile with the rows from `start` on: kTileRows of them, or what is left.
template <class Scalar>
using Filler = std::function<void(Index start, Tile<Scalar>& tile)>;

/// The symmetric sums of products of a matrix. Each thread gets a filler of its own.
template <class Scalar>
Products sum_products(Index rows, Index columns, const std::function<Filler<Scalar>()>& make_filler,
                      const Workers& workers);

/// Rounding errors in sums that were accumulated in Scalar: entry (i, j) errs by about ε_i·ε_j.
/// Errors of different tiles are taken as independent.
template <class Scalar>
VectorXd rounding_noise(const Products& products, Index rows);

}  // namespace gramfit
