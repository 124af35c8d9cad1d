// How much of a combination of columns could be mere rounding in the stored data. A combination
// that is no larger than that counts as zero, and its last column as dependent.
#pragma once

#include "gramfit/gram/gram.h"

namespace gramfit {

/// The least relative size that any column is trusted to: the resolution of double-double sums.
inline constexpr double kResolution = 16 * kUnit;

/// A column is surely independent if it exceeds the quick estimate of its rounding by this much.
inline constexpr double kRoundingMargin = 30;

/// A quick estimate for each of the basis's columns by itself.
VectorXd rounding_sizes(const Gram& gram);

/// A combination is a polynomial p in the features. Errors δx in those change it by Σ ∂p/∂x·δx,
/// whose norm is again a quadratic form in the Gram. This sees that two variables are the same in
/// every power, yet does not mistake the high powers of one variable for dependent.
class RoundingForm {
 public:
  explicit RoundingForm(const Gram& gram);

  /// The squared size for coefficients of the basis's columns.
  [[nodiscard]] double operator()(const Eigen::Ref<const Vector<Dd>>& combination) const;

 private:
  /// ∂(term)/∂(feature) = power·(lower)
  struct Derivative {
    Index term;
    Index lower;
    double power;
  };

  Matrix<Dd> sums_;
  VectorXd errors_;
  std::vector<std::vector<Derivative>> by_feature_;
};

}  // namespace gramfit
