// The sums of products of a design A and its targets Y, and the algebra on them.
#pragma once

#include "gramfit/base/matrix.h"

namespace gramfit {

/// The noise of a column's sums, relative to its norm, that merely holding them in Scalar causes.
template <class Scalar>
inline constexpr double kLeastNoise = kIsBig<Scalar> ? 0x1p-250 : 2 * kUnit;

/// No solver needs the product of two targets, so any number of them costs in proportion.
template <class Scalar>
struct Sums {
  Matrix<Scalar> products;  ///< [AᵀA  AᵀY], terms × columns
  Vector<Scalar> squares;   ///< yᵀy for each target
  VectorXd noise;           ///< the sum for columns i and j errs by about noise[i]·noise[j]

  [[nodiscard]] Index terms() const { return products.rows(); }
  [[nodiscard]] Index targets() const { return squares.size(); }
  [[nodiscard]] Index columns() const { return products.cols(); }

  [[nodiscard]] const Scalar& diagonal(Index j) const {
    return j < terms() ? products(j, j) : squares[j - terms()];
  }

  [[nodiscard]] VectorXd norms() const {
    return VectorXd::NullaryExpr(
        columns(), [&](Index j) { return std::sqrt(std::max(rounded(diagonal(j)), 0.0)); });
  }

  /// The weighted mean and standard deviation of column j, where column 0 is the constant.
  [[nodiscard]] std::pair<double, double> moments(Index j) const {
    const double weight = rounded(products(0, 0));
    const double mean = rounded(products(0, j)) / weight;
    return {mean, std::sqrt(std::max(rounded(diagonal(j)) / weight - square(mean), 0.0))};
  }

  /// The sums of the new columns of a map, in which a target holds no other target.
  [[nodiscard]] Sums transformed(const Sparse<Scalar>& map) const;

  /// AᵀA·x − AᵀY, with a column of x for each target.
  [[nodiscard]] Matrix<Scalar> gradient(const Matrix<Scalar>& x) const;

  /// ‖A·x − y‖² for each target.
  [[nodiscard]] Vector<Scalar> residual_squares(const Matrix<Scalar>& x) const {
    return residual_squares(x, gradient(x));
  }
  [[nodiscard]] Vector<Scalar> residual_squares(const Matrix<Scalar>& x,
                                                Matrix<Scalar> gradient) const;

  /// For each target, about how far the noise may move that.
  [[nodiscard]] VectorXd residual_noise(const Matrix<Scalar>& x) const {
    return VectorXd::NullaryExpr(x.cols(), [&](Index k) {
      return combined_square(x.col(k), noise) + square(noise[terms() + k]);
    });
  }

  /// Adds the sums of further rows. Their noise is independent of ours.
  void add(const Sums& other) {
    products += other.products;
    squares += other.squares;
    noise = (noise.array().square() + other.noise.array().square()).sqrt();
  }

  /// Adds the products of a few more rows, such as those of a penalty.
  void add_rows(const Sparse<Scalar>& rows);

  /// Copies the upper triangle of AᵀA to the lower.
  void mirror() {
    for (Index j = 0; j < terms(); ++j) products.row(j).head(j) = products.col(j).head(j);
  }

  /// The same numbers in another type, taken as exact but for being held in it.
  template <class Other>
  [[nodiscard]] Sums<Other> as_exact() const {
    Sums<Other> result{products.template cast<Other>(), squares.template cast<Other>(),
                       kLeastNoise<Other> * norms()};
    if constexpr (kIsBig<Other>) result.mirror();  // whose triangles were rounded apart
    return result;
  }
};

}  // namespace gramfit
