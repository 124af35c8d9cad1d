#include "gramfit/iterate/run.h"

namespace gramfit {

Chart::Chart(const Coordinates& coordinates)
    : coordinates_(coordinates),
      from_raw_(coordinates.from_raw()),
      exponents_(coordinates.basis.column_exponents()) {}

MatrixXd Chart::unknowns(const MatrixXd& params) const {
  const Index terms = params.rows();
  Matrix<Dd> raw =
      -Matrix<Dd>::Identity(from_raw_.cols(), from_raw_.cols()).rightCols(params.cols());
  raw.topRows(terms) = Matrix<Dd>::NullaryExpr(terms, params.cols(), [&](Index t, Index k) {
    return Dd(scaled(params(t, k), exponents_[terms + k] - exponents_[t]));
  });
  return times(from_raw_, raw).topRows(coordinates_.unknowns).cast<double>();
}

double Chart::gradient_norm2(const MatrixXd& gradient) const {
  const Basis& basis = coordinates_.basis;
  const Index terms = basis.terms->size();
  double total = 0;
  for (Index k = 0; k < gradient.cols(); ++k) {
    for (Index t = coordinates_.objective.intercept ? 0 : 1; t < terms; ++t) {
      double entry = 0;
      for (Sparse::InnerIterator j(from_raw_, t); j; ++j)
        entry += j.value().high * gradient(j.row(), k);
      total +=
          square(scaled(entry, -exponents_[t] - exponents_[terms + k] - 2 * basis.weight_exponent));
    }
  }
  return total;
}

void Chart::record(const MatrixXd& x, double gradient_norm2, double score, History& history) const {
  const MatrixXd params = in_user_units(coordinates_.basis, times(coordinates_.to_raw, fits(x)));
  history.params.insert(history.params.end(), params.data(), params.data() + params.size());
  history.gradient_norm2.push_back(gradient_norm2);
  history.score.push_back(score);
}

double mean_score(const VectorXd& residual_norms, const VectorXd& total_norms) {
  const auto score = [](double residual, double total) {
    if (total > 0) return 1 - square(residual / total);
    return residual > 0 ? 0.0 : 1.0;
  };
  return residual_norms.binaryExpr(total_norms, score).mean();
}

}  // namespace gramfit
