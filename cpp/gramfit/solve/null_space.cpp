#include "gramfit/solve/null_space.h"

namespace gramfit {

void project_out(Matrix<Dd> directions, Index first, Index count, Matrix<Dd>& x) {
  // Modified Gram and Schmidt. The directions can be of any scale, so they may be all but parallel,
  // and then once is not enough.
  const auto orthogonalise = [&](Dd* v, Index units) {
    for (Index k = 0; k < 2 * units; ++k) {
      const Dd* unit = directions.col(k % units).data();
      const Dd overlap = dot(unit + first, v + first, count);
      if (overlap.high != 0) add_multiple(v, -overlap, unit, directions.rows());
    }
  };
  for (Index j = 0; j < directions.cols(); ++j) {
    Dd* v = directions.col(j).data();
    orthogonalise(v, j);
    const Dd norm = square_root(dot(v + first, v + first, count));
    directions.col(j) *= norm.high > 0 ? Dd(1.0) / norm : Dd(0.0);
  }
  for (Index k = 0; k < x.cols(); ++k) orthogonalise(x.col(k).data(), directions.cols());
}

std::vector<Index> shorten(const Coordinates& coordinates, const Factor& factor, Matrix<Dd>& fits,
                           Matrix<Dd>& raw) {
  std::vector<Index> involved;
  if (factor.null.cols() == 0) return involved;
  const Index terms = coordinates.basis.terms->size();
  const Index unknowns = coordinates.unknowns;

  // An entry within its own error is zero. Left in, on a column of small units, it would dominate
  // the norm and pull the answer far along the null space.
  Matrix<Dd> null = times(coordinates.to_raw, factor.null).topRows(terms);
  const VectorXd errors = row_norms(coordinates.to_raw, factor.w);
  for (Index t = 0; t < terms; ++t) {
    for (Index c = 0; c < null.cols(); ++c) {
      if (std::abs(null(t, c).high) <= factor.slack[c] * errors[t]) null(t, c) = 0.0;
    }
    if ((null.row(t).array() != Dd(0.0)).any()) involved.push_back(t);
  }
  if (involved.empty()) return involved;

  // The user's units, up to a common factor, and within what can be squared.
  const std::vector<int> exponents = coordinates.basis.column_exponents();
  const int middle = exponents[involved.back()];
  const Vector<Dd> units = Vector<Dd>::NullaryExpr(terms, [&](Index t) {
    return Dd(scaled(1.0, std::clamp(exponents[t] - middle, -300, 300)));
  });
  const auto stack = [&](const Matrix<Dd>& top, const Matrix<Dd>& bottom) {
    Matrix<Dd> both(terms + unknowns, top.cols());
    both.topRows(terms) = units.asDiagonal() * top.topRows(terms);
    both.bottomRows(unknowns) = bottom.topRows(unknowns);
    return both;
  };
  Matrix<Dd> solution = stack(raw, fits);
  project_out(stack(null, factor.null), 1, terms - 1, solution);
  for (Index t = 0; t < terms; ++t) raw.row(t) = solution.row(t) / units[t];
  fits.topRows(unknowns) = solution.bottomRows(unknowns);
  return involved;
}

}  // namespace gramfit
