// Choosing the shortest among the solutions of a singular system.
#pragma once

#include "gramfit/solve/factor.h"

namespace gramfit {

/// Subtracts from each column of `x` the combination of `directions` that leaves it shortest, as
/// measured on rows first..first + count. The other rows are carried along.
void project_out(Matrix<Dd> directions, Index first, Index count, Matrix<Dd>& x);

/// Moves `fits` (working coordinates) and `raw` (the same, unshifted) along the null space to the
/// least norm in the user's units, the intercept apart. Returns the terms that the null space
/// involves, whose coefficients the data do not determine.
std::vector<Index> shorten(const Coordinates& coordinates, const Factor& factor, Matrix<Dd>& fits,
                           Matrix<Dd>& raw);

}  // namespace gramfit
