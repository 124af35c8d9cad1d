// Factoring the normal equations: in float64 where that is enough, else in double-double with the
// rank decided on the way.
#pragma once

#include <optional>
#include <vector>

#include "gramfit/solve/system.h"

namespace gramfit {

/// W in float64, unless the system is too ill-conditioned for that or may be singular.
std::optional<MatrixXd> quick_factor(const System& system, const Workers& workers);

struct Factor {
  Matrix<Dd> w;     ///< unknowns × rank, with Wᵀ·A·W = I
  Matrix<Dd> null;  ///< one vector that A annihilates for each dependent column
  VectorXd slack;   ///< for each of those, the norm of the data error that it is good to
};

/// May change the system's coordinates, if a penalty swamps the data in some directions.
Factor careful_factor(System& system, const Workers& workers);

/// Returns the null vectors of an unpenalised system that are exact as far as the sums can tell:
/// not even the residuals of `fits` have a part along them. Where those residuals are large enough
/// to have shown rounding in the data, the slack shrinks to what the noise of the sums leaves.
std::vector<Index> sharpen_exact(Factor& factor, const System& system, const Matrix<Dd>& fits);

/// Whichever of the two applies.
Factor factor(System& system, const Workers& workers);

/// The norms of the rows of map·W. For map = to_raw they are the standard errors at σ = 1.
template <class Scalar>
VectorXd row_norms(const Sparse& map, const Matrix<Scalar>& w) {
  VectorXd squares = VectorXd::Zero(map.rows());
  Vector<Scalar> column(map.rows());
  for (Index c = 0; c < w.cols(); ++c) {
    column.setZero();
    for (Index j = 0; j < w.rows(); ++j) {
      if (rounded(w(j, c)) == 0) continue;
      for (Sparse::InnerIterator entry(map, j); entry; ++entry) {
        column[entry.row()] += static_cast<Scalar>(entry.value()) * w(j, c);
      }
    }
    squares += column.template cast<double>().cwiseAbs2();
  }
  squares = squares.cwiseSqrt();
  return squares;
}

}  // namespace gramfit
