// The normal equations of an objective, in working coordinates.
#pragma once

#include "gramfit/solve/coordinates.h"

namespace gramfit {

/// sums() is [A q; qᵀ c], with the ridge penalty included: the objective is ½·fitᵀ·sums·fit, least
/// where A·x = q. Borrows the Gram, and copies its sums only if it has to change them.
class System {
 public:
  System(const Gram& gram, const Objective& objective);

  [[nodiscard]] const Matrix<Dd>& sums() const {
    return own_sums_.size() > 0 ? own_sums_ : gram.sums;
  }
  [[nodiscard]] Index unknowns() const { return coordinates.unknowns; }

  /// Changes coordinates and forms the sums again from the Gram and the penalty.
  void substitute(const Sparse& change);

  const Gram& gram;
  VectorXd rounding;  ///< rounding_sizes() of the summed columns
  Coordinates coordinates;
  VectorXd noise;  ///< as Gram::noise

 private:
  void assemble();

  Matrix<Dd> own_sums_;
};

}  // namespace gramfit
