#include "gramfit/gram/sums.h"

namespace gramfit {

template <class Scalar>
Sums<Scalar> Sums<Scalar>::transformed(const Sparse<Scalar>& map) const {
  const Index new_terms = map.cols() - targets();
  const Matrix<Scalar> half = times(products, map, map.cols()).transpose();
  Sums result{times(half, map, new_terms).transpose(), squares, magnitudes(map, noise)};
  for (Index k = 0; k < targets(); ++k) {
    const Scalar own = map.coeff(terms() + k, new_terms + k);
    Scalar& sum = result.squares[k] *= own * own;
    each_entry(map, new_terms + k, [&](Index t, const Scalar& value) {
      if (t < terms()) sum += value * (own * products(t, terms() + k) + half(new_terms + k, t));
    });
  }
  return result;
}

template <class Scalar>
Matrix<Scalar> Sums<Scalar>::gradient(const Matrix<Scalar>& x) const {
  Matrix<Scalar> result = times(products, x);
  result -= products.rightCols(targets());
  return result;
}

template <class Scalar>
Vector<Scalar> Sums<Scalar>::residual_squares(const Matrix<Scalar>& x,
                                              Matrix<Scalar> gradient) const {
  gradient -= products.rightCols(targets());
  return Vector<Scalar>::NullaryExpr(targets(), [&](Index k) {
    return squares[k] + dot(gradient.col(k).data(), x.col(k).data(), x.rows());
  });
}

template <class Scalar>
void Sums<Scalar>::add_rows(const Sparse<Scalar>& rows) {
  const Sparse<Scalar> by_row = rows.leftCols(terms()).transpose();
  for (Index j = 0; j < columns(); ++j) {
    each_entry(rows, j, [&](Index row, const Scalar& value) {
      each_entry(by_row, row,
                 [&](Index i, const Scalar& other) { products(i, j) += value * other; });
      if (j >= terms()) squares[j - terms()] += value * value;
    });
  }
  noise += kLeastNoise<Scalar> * magnitudes(rows, VectorXd::Ones(rows.rows()));
}

template struct Sums<Dd>;
template struct Sums<Big>;

}  // namespace gramfit
