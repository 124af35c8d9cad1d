// Values that come back from storage. The core indexes their arrays without bounds, so each is
// checked here before anything else sees it.
#pragma once

#include "gramfit/solve/normal_equations.h"

namespace gramfit {

/// Throws std::invalid_argument, naming what is wrong, unless it holds.
void require_intact(bool holds, const char* what);

/// Each checks the stored members against the basis's terms, and derives the rest.
void complete_restored(Gram& gram);
void complete_restored(const Solution& solution);
void complete_restored(const Covariance& covariance);

/// Format 1 held the sums of all columns as one square. If `mixing` is not empty, they were those
/// of the columns times that unit upper triangular matrix, which took out what nearly cancels.
void upgrade_format_1(Gram& gram, const Matrix<Dd>& sums, const VectorXd& noise,
                      const Matrix<Dd>& mixing, bool precise);

}  // namespace gramfit
