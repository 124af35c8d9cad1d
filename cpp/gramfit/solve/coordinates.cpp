#include "gramfit/solve/coordinates.h"

namespace gramfit {

template <class Scalar>
Coordinates<Scalar>::Coordinates(const Basis& basis, const Objective& objective,
                                 const VectorXd& sizes, const Shifted<Dd>& baseline)
    : objective(objective),
      unknowns(basis.terms->size()),
      to_raw(basis.to_raw<Scalar>()),
      basis_(&basis) {
  if (baseline.size() > 0) {
    substitute(baseline_map<Scalar>(baseline, 1), baseline_map<Scalar>(baseline, -1));
    to_summed.reset();
  }
  if (!objective.intercept) remove_intercept(sizes);
}

/// The raw intercept is a linear form in the coefficients, and must vanish. Solving that for the
/// column on which it leans hardest adds to each other column no more than its own size. So the
/// problem stays as well conditioned as the shifted one, however far away the origin lies.
template <class Scalar>
void Coordinates<Scalar>::remove_intercept(const VectorXd& sizes) {
  const Index columns = basis_->columns();
  const auto form = [&](Index j) { return to_raw.coeff(0, j); };
  const auto pull = [&](Index j) { return std::abs(rounded(form(j))); };
  Index& pivot = eliminated = 0;
  for (Index j = 1; j < unknowns; ++j) {
    if (pull(j) * sizes[pivot] > pull(pivot) * sizes[j]) pivot = j;
  }
  const Scalar factor = Scalar(-1.0) / form(pivot);
  const auto change = build_sparse<Scalar>(columns, columns - 1, [&](Index j, auto emit) {
    if (j < pivot) emit(j, 1.0);
    emit(pivot, factor * form(j < pivot ? j : j + 1));
    if (j >= pivot) emit(j + 1, 1.0);
  });
  const auto back = build_sparse<Scalar>(columns - 1, columns, [&](Index j, auto emit) {
    if (j != pivot) emit(j < pivot ? j : j - 1, 1.0);
  });
  substitute(change, back);
  to_raw.prune([](Index row, Index, const Scalar&) { return row != 0; });
  --unknowns;
}

template <class Scalar>
void Coordinates<Scalar>::substitute(const Sparse<Scalar>& change, const Sparse<Scalar>& back) {
  to_summed = to_summed ? times(*to_summed, change) : change;
  to_basis = to_basis ? times(*to_basis, change) : change;
  to_raw = times(to_raw, change);
  from_basis_ = from_basis_ ? times(back, *from_basis_) : back;
}

template <class Scalar>
Sparse<Scalar> Coordinates<Scalar>::from_raw() const {
  const Sparse<Scalar> map = basis_->from_raw<Scalar>();
  return from_basis_ ? times(*from_basis_, map) : map;
}

template <class Scalar>
Sparse<Scalar> Coordinates<Scalar>::penalty_rows() const {
  const std::vector<int> exponents = basis_->column_exponents();
  const Scalar root = square_root(Scalar(objective.l2));
  const Index first = objective.penalize_intercept ? 0 : 1;
  return build_sparse<Scalar>(terms(), to_raw.cols(), [&](Index j, auto emit) {
    each_entry(to_raw, j, [&](Index t, const Scalar& value) {
      if (t < first || t >= terms()) return;
      emit(t, scaled(value * root, exponents[t] + basis_->weight_exponent));
    });
  });
}

template class Coordinates<Dd>;
template class Coordinates<Big>;

}  // namespace gramfit
