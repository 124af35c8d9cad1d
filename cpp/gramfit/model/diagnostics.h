// What is asked of a finished fit: tests of its parameters, the influence of rows, and slopes.
#pragma once

#include "gramfit/solve/normal_equations.h"
#include "gramfit/table/table.h"

namespace gramfit {

/// Restrictions R·params = q, taken one after the other: each is cleared of what the earlier ones
/// explain. At σ = 1, Wald's statistic is Σ (gap/error)².
struct Contrasts {
  VectorXd gaps;    ///< the first is R·params − q itself
  VectorXd errors;  ///< their standard errors; NaN if an undetermined parameter takes part
};

/// `restrictions` is R, with a column for each term. The raw parameters are never rounded on the
/// way, since those of a polynomial far from the origin are all but perfectly correlated.
Contrasts contrasts(const Solution& solution, const Covariance& covariance, Index target,
                    const MatrixXd& restrictions, const VectorXd& values);

/// Each has a row for each of the table's, which is NaN where that has no weight.
struct Influence {
  VectorXd leverage;
  MatrixXd residuals;    ///< y less the fitted value, not weighted; a column for each target
  MatrixXd studentized;  ///< over its standard error, with σ from the other rows
  MatrixXd cooks;
};

/// Of the rows that were fitted.
Influence influence(const Solution& solution, const Covariance& classical, const Table& table,
                    const Workers& workers);

/// Writes the derivative of the predictions by one feature, for a table without targets.
void slopes(const Solution& solution, Index feature, const Table& table, Eigen::Ref<MatrixXd> out,
            const Workers& workers);

}  // namespace gramfit
