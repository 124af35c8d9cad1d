// The columns that the core works on, and the maps between different choices of them.
#pragma once

#include <memory>
#include <vector>

#include "gramfit/base/matrix.h"
#include "gramfit/tiles/terms.h"

namespace gramfit {

/// Each variable (the features, then the targets) is taken as z = (x − shift)·2^exponent. The
/// columns are the terms in z, then the targets, all times √weight·2^weight_exponent.
struct Basis {
  struct Axis {
    double shift = 0;
    int exponent = 0;
    [[nodiscard]] double offset() const { return scaled(shift, exponent); }
  };

  std::shared_ptr<const Terms> terms;
  std::vector<Axis> axes;
  int weight_exponent = 0;

  /// The data as given: no shift and no scale.
  static Basis raw(std::shared_ptr<const Terms> terms, Index targets);

  [[nodiscard]] Index variables() const { return std::ssize(axes); }
  [[nodiscard]] Index targets() const { return variables() - terms->features(); }
  [[nodiscard]] Index columns() const { return terms->size() + targets(); }
  [[nodiscard]] const Axis& target(Index k) const { return axes[terms->features() + k]; }

  [[nodiscard]] Index column_of(Index variable) const {
    return variable < terms->features() ? 1 + variable : columns() - (variables() - variable);
  }

  /// This basis's number for a variable of `other`, which has the same features or none.
  [[nodiscard]] Index counterpart(const Basis& other, Index variable) const {
    return variable < other.terms->features() ? variable
                                              : variable + variables() - other.variables();
  }

  /// The power of two by which each column is scaled, the weights' apart.
  [[nodiscard]] std::vector<int> column_exponents() const;

  /// The power of two by which the k-th target's column is scaled, the weights' included.
  [[nodiscard]] int target_exponent(Index k) const { return target(k).exponent + weight_exponent; }

  /// Writes these columns in terms of unshifted ones at the same scale, by the binomial theorem.
  template <class Scalar>
  [[nodiscard]] Sparse<Scalar> to_raw() const;

  /// The inverse of to_raw().
  template <class Scalar>
  [[nodiscard]] Sparse<Scalar> from_raw() const;

  /// Writes the columns of `other`, which has the same or fewer terms, in terms of these.
  template <class Scalar>
  [[nodiscard]] Sparse<Scalar> from(const Basis& other) const;
};

/// Coefficients, with a column for each target or direction. The same fit has three sets of them.
enum class Space : std::uint8_t {
  kRaw,      ///< of the user's terms, scaled by the basis's powers of two
  kShifted,  ///< of the basis's terms
  kWorking,  ///< of a solver's unknowns
};

template <Space kSpace, class Scalar>
struct Coefficients : Matrix<Scalar> {
  Coefficients() = default;
  explicit Coefficients(Matrix<Scalar> values) : Matrix<Scalar>(std::move(values)) {}
};

template <class Scalar>
using Raw = Coefficients<Space::kRaw, Scalar>;
template <class Scalar>
using Shifted = Coefficients<Space::kShifted, Scalar>;
template <class Scalar>
using Working = Coefficients<Space::kWorking, Scalar>;

/// Takes each target's coefficients through a map of all columns. What vanishes is the combination
/// [x; −1] of the terms and that target, so the target's own column of the map takes part.
template <class Scalar>
Matrix<Scalar> map_coefficients(const Sparse<Scalar>& map, const Matrix<Scalar>& x) {
  const Index terms = map.rows() - x.cols();
  Matrix<Scalar> result = times(map, x, terms);
  for (Index k = 0; k < x.cols(); ++k) {
    each_entry(map, x.rows() + k, [&](Index t, const Scalar& value) {
      if (t < terms) result(t, k) -= value;
    });
  }
  return result;
}

/// Raw coefficients in the user's units, the intercept first.
template <class Scalar>
MatrixXd in_user_units(const Basis& basis, const Raw<Scalar>& raw) {
  const std::vector<int> exponents = basis.column_exponents();
  return MatrixXd::NullaryExpr(raw.rows(), raw.cols(), [&](Index t, Index k) {
    return rounded(scaled(raw(t, k), exponents[t] - basis.target(k).exponent)) + 0.0;  // never −0
  });
}

/// The exponent that brings a positive size into [1, 2), or 0 for a size of 0.
int normalising_exponent(double size);

}  // namespace gramfit
