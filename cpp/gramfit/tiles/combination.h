// Combinations of a basis's terms, held in as many digits as evaluating them takes.
#pragma once

#include "gramfit/tiles/basis.h"

namespace gramfit {

/// Beyond these ratios of the parts to the whole, float64 and double-double would lose digits that
/// were promised.
inline constexpr double kMostCancellation = 1e3;
inline constexpr double kMostDdCancellation = kMostCancellation / kUnit / 100;

/// Fitted values, whitened columns and the like, each a column of coefficients.
struct Combination {
  Shifted<Dd> values;
  Shifted<Big> exact;    ///< the same, if double-double is not enough; else empty
  bool cancels = false;  ///< whether float64 is not enough

  Combination() = default;

  /// `cancellation` is the largest ratio of a column's parts to what it is compared with.
  template <class Scalar>
  Combination(Shifted<Scalar> coefficients, double cancellation)
      : cancels(cancellation > kMostCancellation) {
    if constexpr (kIsBig<Scalar>) {
      values = Shifted<Dd>(coefficients.template cast<Dd>());
      if (cancellation > kMostDdCancellation) exact = std::move(coefficients);
    } else {
      values = std::move(coefficients);
    }
  }

  [[nodiscard]] bool needs_big() const { return exact.size() > 0; }

  template <class Scalar>
  [[nodiscard]] Matrix<Scalar> as() const {
    if (needs_big()) return exact.cast<Scalar>();
    return values.cast<Scalar>();
  }

  /// Calls action(the coefficients), in the type that they need.
  template <class Action>
  [[nodiscard]] auto visit(Action action) const {
    return needs_big() ? action(exact) : action(values);
  }

  /// Combinations of these columns, which cancel no further.
  [[nodiscard]] Combination operator*(const Matrix<Dd>& factors) const {
    if (needs_big()) return {Shifted<Big>(times<Big>(exact, factors.cast<Big>())), kInfinity};
    return {Shifted<Dd>(times(values, factors)), cancels ? kInfinity : 0};
  }

  /// Sets other columns beside these.
  void append(const Combination& other) {
    const auto join = [](auto& left, const auto& right) {
      left.conservativeResize(right.rows(), left.cols() + right.cols());
      left.rightCols(right.cols()) = right;
    };
    if (needs_big() || other.needs_big()) {
      exact = Shifted<Big>(as<Big>());
      join(exact, other.as<Big>());
    }
    join(values, other.values);
    cancels = cancels || other.cancels;
  }
};

}  // namespace gramfit
