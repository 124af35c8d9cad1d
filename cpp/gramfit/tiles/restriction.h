// The columns that are left of a basis when some raw coefficients are held at 0.
#pragma once

#include <functional>
#include <vector>

#include "gramfit/base/matrix.h"

namespace gramfit {

template <class Scalar>
struct Restriction {
  Sparse<Scalar> change;    ///< writes the columns that are left in the old ones
  Sparse<Scalar> to_raw;    ///< and in the raw ones; the rows of held terms are empty
  std::vector<Index> kept;  ///< the old column that each stands for, the targets included
};

/// `to_raw` writes the old columns in the raw ones. The first `terms` of them have these `sizes`.
///
/// A raw coefficient is a linear form in the shifted ones, and a held one must vanish. Solving that
/// for the column on which it leans hardest adds to each other column no more than its own size. So
/// the problem stays as well conditioned as the shifted one, however far away the origin lies.
template <class Scalar>
Restriction<Scalar> hold_at_zero(const Sparse<Scalar>& to_raw, Index terms, const VectorXd& sizes,
                                 const std::function<bool(Index)>& held);

}  // namespace gramfit
