// The sums of a design in two blocks, at the cost of its non-zeros.
//
// The dense columns go through the kernel. Their products with the sparse terms are sums by level,
// and those of two sparse terms are cross tables. Both are always taken in double-double or better,
// so that only the dense columns have the noise of a float64 pass.
#pragma once

#include "gramfit/gram/accumulate.h"
#include "gramfit/tiles/block_design.h"

namespace gramfit {

/// `make_filler` is for the dense design, and `start` counts from the first of `rows`.
template <class Scalar>
Products sum_blocks(const BlockDesign& design, Index terms, Rows rows,
                    const std::function<Filler<Scalar>()>& make_filler, const Workers& workers);

Sums<Big> exact_block_sums(const BlockDesign& design, Index terms, Rows rows,
                           const Workers& workers);

}  // namespace gramfit
