// The unknowns that a solver works with, and how they map to the coefficients that users see.
#pragma once

#include "gramfit/gram/gram.h"

namespace gramfit {

/// ½Σw·r² + ½·l2·‖coef‖² + l1·‖coef‖₁, in the coefficients of the raw terms.
struct Objective {
  bool intercept = true;
  double l2 = 0;
  double l1 = 0;
  bool positive = false;
  bool penalize_intercept = false;
};

/// Working coordinates: `unknowns` combinations of the terms, then the targets. They start as the
/// summed columns. A model without an intercept gives one of them up.
class Coordinates {
 public:
  /// Borrows the basis and the mixing. `sizes` are those of the summed columns.
  Coordinates(const Basis& basis, const std::optional<Sparse>& mixing, const Objective& objective,
              const VectorXd& sizes);

  /// Goes over to new coordinates, given by an upper triangular map to the present ones.
  void substitute(const Sparse& change);

  /// Coefficients [x; −I] of all working columns, for given values of the unknowns.
  [[nodiscard]] Matrix<Dd> with_targets(const Matrix<Dd>& x) const;

  [[nodiscard]] Matrix<Dd> in_gram(const Matrix<Dd>& fits) const;
  [[nodiscard]] Matrix<Dd> from_gram(const Matrix<Dd>& fits) const;
  [[nodiscard]] Matrix<Dd> in_basis(const Matrix<Dd>& fits) const;
  [[nodiscard]] Sparse to_basis() const;

  /// The left inverse of to_raw.
  [[nodiscard]] Sparse from_raw() const;

  /// P such that the ridge penalty is ‖P·fit‖², in the units of the sums.
  [[nodiscard]] Sparse penalty_root() const;

  const Basis& basis;
  const std::optional<Sparse>& mixing;
  Objective objective;
  Index unknowns;
  std::optional<Sparse> to_gram;  ///< unset while it is the identity
  Sparse to_raw;                  ///< to the unshifted columns, still scaled by powers of two

 private:
  void compose(const Sparse& change, const Sparse& back);
  void remove_intercept(const VectorXd& sizes);

  std::optional<Sparse> from_gram_;
};

/// Coefficients of the unshifted columns in the user's units, the intercept first.
MatrixXd in_user_units(const Basis& basis, const Matrix<Dd>& raw);

}  // namespace gramfit
