// The normal equations of an objective, in working coordinates.
#pragma once

#include "gramfit/gram/rank.h"
#include "gramfit/solve/coordinates.h"

namespace gramfit {

/// sums() is [A q] with the ridge penalty included, and the objective is least where A·x = q.
/// Borrows the Gram, and copies its sums only if it has to change them.
template <class Scalar>
class System {
 public:
  System(const Gram& gram, const Objective& objective);

  [[nodiscard]] const Gram& gram() const { return *gram_; }
  [[nodiscard]] const Sums<Scalar>& sums() const { return changed_ ? *changed_ : *summed_; }
  [[nodiscard]] Index unknowns() const { return coordinates.unknowns; }
  [[nodiscard]] bool penalised() const { return coordinates.objective.l2 > 0; }

  /// Whether the penalty so dwarfs some column that its coefficient, in the basis's units, may be
  /// below the range of double-double.
  [[nodiscard]] bool dwarfed() const { return dwarfed_; }

  /// For the working columns. A penalty determines every coefficient, whatever the rounding.
  [[nodiscard]] Tolerance tolerance() const;

  /// RoundingBound, made when first asked for. It borrows the system.
  [[nodiscard]] Tolerance::Sharper<Scalar> sharper() const;

  [[nodiscard]] Factor<Scalar> factor(const Workers& workers) const {
    return rank_factor(sums(), tolerance(), workers, sharper());
  }

  /// Each target's Σw·r² at x, without the penalty.
  [[nodiscard]] Vector<Scalar> residual_squares(const Working<Scalar>& x) const;

  /// Each target's penalty, in the units of the sums.
  [[nodiscard]] Vector<Scalar> penalties(const Raw<Scalar>& raw) const;

  Coordinates<Scalar> coordinates;

 private:
  const Gram* gram_;
  std::shared_ptr<const Sums<Scalar>> summed_;
  std::optional<Sums<Scalar>> changed_;
  bool dwarfed_ = false;
};

}  // namespace gramfit
