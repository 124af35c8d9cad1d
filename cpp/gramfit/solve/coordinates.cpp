#include "gramfit/solve/coordinates.h"

#include <utility>

#include "gramfit/tiles/restriction.h"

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
  if (!objective.intercept || !basis.terms->complete()) give_up_held(sizes);
}

template <class Scalar>
void Coordinates<Scalar>::give_up_held(const VectorXd& sizes) {
  Restriction<Scalar> left = hold_at_zero(to_raw, terms(), sizes, [&](Index t) { return held(t); });
  kept = std::move(left.kept);
  substitute(left.change,
             build_sparse<Scalar>(std::ssize(kept), to_raw.cols(), [&](Index j, auto emit) {
               if (const Index unknown = unknown_of(j); unknown >= 0) emit(unknown, 1.0);
             }));
  to_raw = std::move(left.to_raw);
  unknowns = std::ssize(kept) - basis_->targets();
  kept.resize(unknowns);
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
