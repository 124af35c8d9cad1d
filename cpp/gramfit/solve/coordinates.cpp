#include "gramfit/solve/coordinates.h"

namespace gramfit {

Coordinates::Coordinates(const Basis& basis, const std::optional<Sparse>& mixing,
                         const Objective& objective, const VectorXd& sizes)
    : basis(basis),
      mixing(mixing),
      objective(objective),
      unknowns(basis.terms->size()),
      to_raw(basis.to_unshifted()) {
  if (mixing) to_raw = times(to_raw, *mixing);
  if (mixing && objective.l2 > 0) {
    // A mixed target has the unpenalised fit taken out, which a penalised one would have to cancel.
    const Sparse unmixing = inverse(*mixing);
    substitute(build_sparse(basis.columns(), basis.columns(), [&](Index j, auto emit) {
      if (j < unknowns) return emit(j, 1.0);
      for (Sparse::InnerIterator entry(unmixing, j); entry; ++entry)
        emit(entry.row(), entry.value());
    }));
    to_raw.rightCols(basis.targets()) = basis.to_unshifted().rightCols(basis.targets());
  }
  if (!objective.intercept) remove_intercept(sizes);
}

/// The raw intercept is a linear form in the coefficients, and must vanish. Solving that for the
/// column on which it leans hardest adds to each other column no more than its own size. So the
/// problem stays as well conditioned as the shifted one, however far away the origin lies.
void Coordinates::remove_intercept(const VectorXd& sizes) {
  const Index columns = basis.columns();
  const Vector<Dd> form =
      Vector<Dd>::NullaryExpr(columns, [&](Index j) { return to_raw.coeff(0, j); });
  Index pivot = 0;
  for (Index j = 1; j < unknowns; ++j) {
    if (std::abs(form[j].high) * sizes[pivot] > std::abs(form[pivot].high) * sizes[j]) pivot = j;
  }
  const auto kept = [&](Index j) { return j < pivot ? j : j + 1; };
  const Sparse change = build_sparse(columns, columns - 1, [&](Index j, auto emit) {
    if (j < pivot) emit(j, 1.0);
    emit(pivot, -(form[kept(j)] / form[pivot]));
    if (j >= pivot) emit(j + 1, 1.0);
  });
  const Sparse back = build_sparse(columns - 1, columns, [&](Index j, auto emit) {
    if (j != pivot) emit(j < pivot ? j : j - 1, 1.0);
  });
  compose(change, back);
  to_raw.prune([](Index row, Index, Dd) { return row != 0; });
  --unknowns;
}

void Coordinates::substitute(const Sparse& change) { compose(change, inverse(change)); }

void Coordinates::compose(const Sparse& change, const Sparse& back) {
  to_gram = to_gram ? times(*to_gram, change) : change;
  from_gram_ = from_gram_ ? times(back, *from_gram_) : back;
  to_raw = times(to_raw, change);
}

Matrix<Dd> Coordinates::with_targets(const Matrix<Dd>& x) const {
  Matrix<Dd> fits = Matrix<Dd>::Zero(unknowns + basis.targets(), x.cols());
  fits.topRows(unknowns) = x;
  for (Index k = 0; k < x.cols(); ++k) fits(unknowns + k % basis.targets(), k) = -1.0;
  return fits;
}

Matrix<Dd> Coordinates::in_gram(const Matrix<Dd>& fits) const {
  return to_gram ? times(*to_gram, fits) : fits;
}

Matrix<Dd> Coordinates::from_gram(const Matrix<Dd>& fits) const {
  return from_gram_ ? times(*from_gram_, fits) : fits;
}

Matrix<Dd> Coordinates::in_basis(const Matrix<Dd>& fits) const {
  return mixing ? times(*mixing, in_gram(fits)) : in_gram(fits);
}

Sparse Coordinates::to_basis() const {
  const Sparse map = to_gram ? *to_gram : identity(basis.columns());
  return mixing ? times(*mixing, map) : map;
}

Sparse Coordinates::from_raw() const {
  Sparse map = basis.from_unshifted();
  if (mixing) map = times(inverse(*mixing), map);
  return from_gram_ ? times(*from_gram_, map) : map;
}

Sparse Coordinates::penalty_root() const {
  const std::vector<int> exponents = basis.column_exponents();
  const Dd root = square_root(Dd(objective.l2));
  const Index first = objective.penalize_intercept ? 0 : 1;
  return build_sparse(basis.terms->size(), to_raw.cols(), [&](Index j, auto emit) {
    for (Sparse::InnerIterator entry(to_raw, j); entry; ++entry) {
      const Index t = entry.row();
      if (t < first || t >= basis.terms->size()) continue;
      emit(t, scaled(entry.value() * root, exponents[t] + basis.weight_exponent));
    }
  });
}

MatrixXd in_user_units(const Basis& basis, const Matrix<Dd>& raw) {
  const std::vector<int> exponents = basis.column_exponents();
  return MatrixXd::NullaryExpr(basis.terms->size(), raw.cols(), [&](Index t, Index k) {
    return scaled(raw(t, k).high, exponents[t] - basis.target(k % basis.targets()).exponent) +
           0.0;  // never −0
  });
}

}  // namespace gramfit
