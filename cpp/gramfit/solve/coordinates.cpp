#include "gramfit/solve/coordinates.h"

#include <cmath>
#include <map>
#include <utility>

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
  if (!objective.intercept || !basis.terms->complete()) hold_at_zero(sizes);
}

/// A raw coefficient is a linear form in the shifted ones, and a held one must vanish. Solving that
/// for the column on which it leans hardest adds to each other column no more than its own size. So
/// the problem stays as well conditioned as the shifted one, however far away the origin lies.
template <class Scalar>
void Coordinates<Scalar>::hold_at_zero(const VectorXd& sizes) {
  // The terms' forms are whole numbers times powers of the shifts, so their entries cancel either
  // mildly or exactly. What rounding leaves of the latter could outweigh a lower power.
  constexpr double kCancelled = 0x1p12 * kRoundoff<Scalar>;
  const Index columns = basis_->columns();
  // Each working column: its raw coefficients, and from row `columns` on, the old columns in it.
  std::vector<std::map<Index, Scalar>> stacked(columns);
  for (Index j = 0; j < columns; ++j) {
    each_entry(to_raw, j, [&](Index t, const Scalar& value) {
      if (!is_zero(value)) stacked[j].emplace_hint(stacked[j].end(), t, value);
    });
    stacked[j].emplace_hint(stacked[j].end(), columns + j, 1.0);
  }
  std::vector<Index> involved;
  for (Index t = terms() - 1; t >= 0; --t) {
    if (!held(t)) continue;
    involved.clear();
    for (Index j = 0; j < columns; ++j) {
      if (stacked[j].contains(t)) involved.push_back(j);
    }
    const auto pull = [&](Index j) { return std::abs(rounded(stacked[j].at(t))); };
    Index pivot = involved.at(0);
    for (const Index j : involved) {
      if (j < terms() && pull(j) * sizes[pivot] > pull(pivot) * sizes[j]) pivot = j;
    }
    std::map<Index, Scalar> spent = std::exchange(stacked[pivot], {});
    const Scalar reciprocal = Scalar(-1.0) / spent.extract(t).mapped();
    for (const Index j : involved) {
      if (j == pivot) continue;
      const Scalar factor = reciprocal * stacked[j].extract(t).mapped();
      for (const auto& [row, value] : spent) {
        const Scalar step = factor * value;
        Scalar& sum = stacked[j].try_emplace(row, 0.0).first->second += step;
        const double least = j < terms() ? kCancelled * std::abs(rounded(step)) : 0;
        if (std::abs(rounded(sum)) <= least) stacked[j].erase(row);
      }
    }
  }
  for (Index j = 0; j < columns; ++j) {
    if (!stacked[j].empty()) kept.push_back(j);
  }
  const auto block = [&](Index first) {
    return build_sparse<Scalar>(columns, std::ssize(kept), [&](Index j, auto emit) {
      for (const auto& [row, value] : stacked[kept[j]]) {
        if (row >= first && row < first + columns) emit(row - first, value);
      }
    });
  };
  substitute(block(columns),
             build_sparse<Scalar>(std::ssize(kept), columns, [&](Index j, auto emit) {
               if (const Index unknown = unknown_of(j); unknown >= 0) emit(unknown, 1.0);
             }));
  to_raw = block(0);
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
