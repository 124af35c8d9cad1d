// Passes that apply a solution to rows.
#pragma once

#include "gramfit/solve/solution.h"
#include "gramfit/tiles/projection.h"

namespace gramfit {

/// Writes the predictions for a table without targets. Returns whether all of them are finite.
bool predict(const Solution& solution, const Table& table, Eigen::Ref<MatrixXd> out,
             const Workers& workers);

/// Per target, √Σw·r² on some rows of a table with targets. Throws BadValue.
VectorXd residual_norms(const Solution& solution, const Table& table, Rows rows,
                        const Workers& workers);

}  // namespace gramfit
