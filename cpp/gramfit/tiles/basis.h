// The columns that the core works on, and the maps between different choices of them.
#pragma once

#include <memory>
#include <vector>

#include "gramfit/base/matrix.h"
#include "gramfit/tiles/terms.h"

namespace gramfit {

/// Each variable (the features, then the targets) is taken as z = (x − shift)·2^exponent. The
/// columns are the terms in z, then the targets, all times √weight·2^weight_exponent.
///
/// A fit is a combination of columns that should vanish, so its coefficients are held with the
/// targets' included: column k of a `columns × targets` matrix is [b; −e_k].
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

  /// Writes these columns in terms of unshifted ones at the same scale, by the binomial theorem.
  [[nodiscard]] Sparse to_unshifted() const;

  /// The inverse of to_unshifted().
  [[nodiscard]] Sparse from_unshifted() const;

  /// Writes the columns of `other`, which has the same exponents and the same or fewer terms, in
  /// terms of these.
  [[nodiscard]] Sparse from(const Basis& other) const;
};

/// The exponent that brings a positive size into [1, 2), or 0 for a size of 0.
int normalising_exponent(double size);

}  // namespace gramfit
