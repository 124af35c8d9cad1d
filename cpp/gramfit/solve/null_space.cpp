#include "gramfit/solve/null_space.h"

namespace gramfit {
namespace {

/// Null vectors in the unshifted terms, and the same vectors in working coordinates.
struct NullVectors {
  Matrix<Dd> raw;
  Matrix<Dd> working;
  std::vector<bool> involved;  ///< per term
};

/// An entry within its own error is made zero. Left in, on a column of small units, it would
/// dominate the norm and pull the answer far along the null space. Unshifting adds to the
/// dependence of two powers large multiples of those of the lower powers, which would hide such
/// entries, so each vector is first cleared of the earlier ones by Gaussian elimination.
NullVectors clean_null_vectors(const Coordinates& coordinates, const Factor& factor) {
  const Index terms = coordinates.basis.terms->size();
  Matrix<Dd> raw = times(coordinates.to_raw, factor.null).topRows(terms);
  Matrix<Dd> working = factor.null;
  const VectorXd unit_errors = row_norms(coordinates.to_raw, factor.w);
  const Sparse at_shift = coordinates.basis.from_unshifted();
  std::vector<Index> pivots(raw.cols());
  std::vector<bool> involved(terms);
  for (Index c = 0; c < raw.cols(); ++c) {
    for (Index e = 0; e < c; ++e) {
      if (pivots[e] == 0 || raw(pivots[e], c).high == 0) continue;
      const Dd multiple = raw(pivots[e], c) / raw(pivots[e], e);
      raw.col(c) -= multiple * raw.col(e);
      raw(pivots[e], c) = 0.0;
      working.col(c) -= multiple * working.col(e);
    }
    const auto doubt = [&](Index t) {
      return factor.slack[c] * unit_errors[t] / std::abs(raw(t, c).high);
    };
    double least_doubt = 1;
    for (Index t = 1; t < terms; ++t) {
      if (doubt(t) < 1) {
        if (doubt(t) <= least_doubt) least_doubt = doubt(t), pivots[c] = t;
        involved[t] = true;
        continue;
      }
      // The intercept takes over the entry's value at the shift.
      if (coordinates.objective.intercept) raw(0, c) += raw(t, c) * at_shift.coeff(0, t);
      raw(t, c) = 0.0;
    }
    if (doubt(0) < 1) involved[0] = true;
  }
  return {std::move(raw), std::move(working), std::move(involved)};
}

}  // namespace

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

  const NullVectors null = clean_null_vectors(coordinates, factor);
  for (Index t = 0; t < terms; ++t) {
    if (null.involved[t]) involved.push_back(t);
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
  project_out(stack(null.raw, null.working), 1, terms - 1, solution);
  for (Index t = 0; t < terms; ++t) raw.row(t) = solution.row(t) / units[t];
  fits.topRows(unknowns) = solution.bottomRows(unknowns);
  return involved;
}

}  // namespace gramfit
