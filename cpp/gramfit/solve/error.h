// How far the exact solver's answer may be from the least-squares solution of the stored numbers.
//
// The sums err by E, with entries of about ε_i·ε_j. To first order the solution errs by A⁻¹·E·fit,
// and with s² = Σ(ε_j·fit_j)² and K = max ε_j²·A⁻¹_jj:
//
//     a coefficient errs by s·√K times its standard error at σ = 1,
//     the residual sum by s², and the variances, relatively, by K.
//
// A coefficient is judged against the larger of its size and its standard error.
#pragma once

#include "gramfit/solve/system.h"

namespace gramfit {

struct Answer {
  Index rank;
  VectorXd variances;    ///< the diagonal of A⁻¹
  VectorXd unit_errors;  ///< of the unshifted coefficients, at σ = 1
  Matrix<Dd> fits;
  Matrix<Dd> raw;        ///< the same, unshifted
  Matrix<Dd> last_step;  ///< of a refinement in double-double, which is all noise; or empty
  VectorXd residual_norms;
};

/// The largest relative error.
double estimated_error(const System& system, const Answer& answer);

}  // namespace gramfit
