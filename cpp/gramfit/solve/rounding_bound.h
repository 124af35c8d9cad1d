// How much of a combination of terms could be rounding in the stored values, sharply.
//
// A Tolerance screens the columns. What it flags counts as dependent only if it is also within each
// of three bounds. The combination is a polynomial p in the features.
//
// - Relative errors δ in a feature change it by δ·x·∂p/∂x, whose norm is again a form in the Gram.
// - Rows that dwarf the rest, by value or by weight, are fitted whatever their rounding, and hide
//   nothing of the others. So p must also be near the rounding of a typical row, and so must
//   the share of each feature.
// - Beside such rows, the pivots of a far-off variable's powers fall steadily, while a dependence
//   is abrupt. So a higher term's pivot must fall to near the rounding, from that of each term one
//   degree below it. What the other columns explain of that term, such as an outlier that they
//   share with it, is no part of the fall.
#pragma once

#include "gramfit/gram/rank.h"
#include "gramfit/solve/coordinates.h"

namespace gramfit {

template <class Scalar>
class RoundingBound {
 public:
  /// Borrows both.
  RoundingBound(const Gram& gram, const Coordinates<Scalar>& coordinates);

  /// The squared bound for what is left of working column j.
  [[nodiscard]] double operator()(const Matrix<Scalar>& combination, Index j,
                                  const Earlier& earlier) const;

 private:
  /// ∂(term)/∂(feature) = power·(lower)
  struct Derivative {
    Index term;
    Index lower;
    double power;
  };

  /// term = feature·lower
  struct Split {
    Index feature;
    Index lower;
  };

  using Entries = std::vector<std::pair<Index, Scalar>>;

  [[nodiscard]] double squared_norm(const Entries& entries) const;
  /// With each feature's share no more than its entry in `most`.
  [[nodiscard]] double propagated(const Matrix<Scalar>& shifted, const VectorXd& most) const;

  const Gram* gram_;
  const Coordinates<Scalar>* coordinates_;
  std::shared_ptr<const Sums<Scalar>> sums_;
  std::vector<std::vector<Derivative>> by_feature_;
  std::vector<std::vector<Split>> by_term_;
  VectorXd typical_;  // each raw term's value in a typical row
  VectorXd margins_;  // of that, what its features' rounding can be at most
};

}  // namespace gramfit
