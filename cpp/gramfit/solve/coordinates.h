// The unknowns that a solver works with, and how they map to the coefficients that users see.
#pragma once

#include <algorithm>
#include <vector>

#include "gramfit/gram/gram.h"

namespace gramfit {

/// ½Σw·r² + ½·l2·‖coef‖² + l1·‖coef‖₁, in the coefficients of the raw terms.
struct Objective {
  bool intercept = true;
  double l2 = 0;
  double l1 = 0;
  bool positive = false;
  bool penalize_intercept = false;

  /// Whether the normal equations alone give the answer.
  [[nodiscard]] bool smooth() const { return l1 == 0 && !positive; }
};

/// Working columns: `unknowns` combinations of the terms, then the targets. They start as the
/// summed columns. Each raw coefficient that is held at 0, as the intercept may be, takes one away.
template <class Scalar>
class Coordinates {
 public:
  /// Borrows the basis. `sizes` are those of its terms, and matter only if some are held.
  Coordinates(const Basis& basis, const Objective& objective, const VectorXd& sizes,
              const Shifted<Dd>& baseline = {});

  /// Goes over to new working columns, which `change` writes in the present ones. `back` is its
  /// left inverse.
  void substitute(const Sparse<Scalar>& change, const Sparse<Scalar>& back);

  [[nodiscard]] const Basis& basis() const { return *basis_; }
  [[nodiscard]] Index terms() const { return basis_->terms->size(); }

  /// The term that an unknown stands for.
  [[nodiscard]] Index term_of(Index unknown) const {
    return kept.empty() ? unknown : kept[unknown];
  }

  /// The inverse of term_of(), or −1 for a term that was given up.
  [[nodiscard]] Index unknown_of(Index term) const {
    if (kept.empty()) return term;
    const auto place = std::ranges::lower_bound(kept, term);
    return place != kept.end() && *place == term ? place - kept.begin() : -1;
  }

  /// Whether a term's raw coefficient is held at 0.
  [[nodiscard]] bool held(Index t) const {
    return t == 0 ? !objective.intercept : basis_->terms->held(t);
  }

  /// The same fits, one for each target, in the other coordinates.
  [[nodiscard]] Shifted<Scalar> shifted(const Working<Scalar>& x) const {
    return Shifted<Scalar>(to_basis ? map_coefficients(*to_basis, x) : Matrix<Scalar>(x));
  }
  [[nodiscard]] Raw<Scalar> raw(const Working<Scalar>& x) const {
    return Raw<Scalar>(map_coefficients(to_raw, x));
  }

  /// Differences of fits, any number of them.
  [[nodiscard]] Shifted<Scalar> shifted_directions(const Matrix<Scalar>& x) const {
    return Shifted<Scalar>(to_basis ? times(*to_basis, x, terms()) : x);
  }

  /// The left inverse of to_raw.
  [[nodiscard]] Sparse<Scalar> from_raw() const;

  /// Rows whose squared residuals add up to the ridge penalty, in the units of the sums.
  [[nodiscard]] Sparse<Scalar> penalty_rows() const;

  Objective objective;
  Index unknowns;
  std::vector<Index> kept;                  ///< the unknowns' terms; empty if none was given up
  std::optional<Sparse<Scalar>> to_summed;  ///< each is unset while it is the identity
  std::optional<Sparse<Scalar>> to_basis;
  Sparse<Scalar> to_raw;

 private:
  void give_up_held(const VectorXd& sizes);

  const Basis* basis_;
  std::optional<Sparse<Scalar>> from_basis_;
};

}  // namespace gramfit
