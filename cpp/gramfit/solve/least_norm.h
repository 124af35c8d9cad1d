// Choosing the shortest among the solutions of a singular system.
#pragma once

#include "gramfit/solve/coordinates.h"

namespace gramfit {

/// Subtracts from each column of `x` the combination of `directions` that leaves it shortest, as
/// measured on rows first..first + count. The other rows are carried along.
template <class Scalar>
void project_out(Matrix<Scalar> directions, Index first, Index count, Matrix<Scalar>& x);

/// The directions along which the fit does not change.
template <class Scalar>
class NullSpace {
 public:
  /// From null vectors in working coordinates. Borrows the coordinates.
  NullSpace(const Coordinates<Scalar>& coordinates, Matrix<Scalar> vectors);

  /// Makes zero each raw entry that is within its error: its vector's slack times the coefficient's
  /// unit error. Left in, on a column of small units, it would dominate the norm and pull the
  /// answer far along the null space. Returns the terms that are still involved, whose coefficients
  /// the data do not determine.
  std::vector<Index> clean(const VectorXd& slack, const VectorXd& unit_errors);

  /// Moves fits to the least norm in the user's units, the intercept apart. Returns false if those
  /// units are too far apart for Scalar.
  bool shorten(Working<Scalar>& x, Raw<Scalar>& raw) const;

 private:
  const Coordinates<Scalar>* coordinates_;
  Matrix<Scalar> working_;
  Matrix<Scalar> raw_;
};

}  // namespace gramfit
