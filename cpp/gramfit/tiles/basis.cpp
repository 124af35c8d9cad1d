#include "gramfit/tiles/basis.h"

#include <algorithm>

namespace gramfit {
namespace {

/// Expands the columns of `moved` in those of `basis`. Each of its variables is the other's times a
/// power of two, plus step(the other's number for it, its own).
template <class Scalar, class Step>
Sparse<Scalar> binomial_map(const Basis& basis, const Basis& moved, Step step) {
  const Terms& terms = *moved.terms;
  const int weight_change = moved.weight_exponent - basis.weight_exponent;
  Sparse<Scalar> map(basis.columns(), moved.columns());
  map.reserve(2 * moved.columns());
  map.startVec(0);
  map.insertBack(0, 0) = scaled(Scalar(1.0), weight_change);
  std::vector<std::pair<Index, Scalar>> parts;
  for (Index j = 1; j < moved.columns(); ++j) {
    map.startVec(j);
    const Index parent = j < terms.size() ? terms[j].parent : 0;
    const Index v = j < terms.size() ? terms[j].feature : terms.features() + j - terms.size();
    const Index own = basis.counterpart(moved, v);
    const int change = moved.axes[v].exponent - basis.axes[own].exponent;
    const Scalar amount = step(own, v);
    if (parent == 0) {
      if (!is_zero(amount)) map.insertBack(0, j) = scaled(amount, weight_change);
      map.insertBack(basis.column_of(own), j) = scaled(Scalar(1.0), change + weight_change);
      continue;
    }
    parts.clear();
    each_entry(map, parent, [&](Index row, const Scalar& value) {
      if (!is_zero(amount)) parts.emplace_back(row, value * amount);
      parts.emplace_back(terms.product(row, v), scaled(value, change));
    });
    std::ranges::sort(parts, {}, &std::pair<Index, Scalar>::first);
    for (auto part = parts.begin(); part != parts.end();) {
      const Index row = part->first;
      Scalar& sum = map.insertBack(row, j);
      for (sum = 0.0; part != parts.end() && part->first == row; ++part) sum += part->second;
    }
  }
  map.finalize();
  return map;
}

}  // namespace

Basis Basis::raw(std::shared_ptr<const Terms> terms, Index targets) {
  const Index variables = terms->features() + targets;
  return {.terms = std::move(terms), .axes = std::vector<Axis>(variables)};
}

std::vector<int> Basis::column_exponents() const {
  std::vector<int> exponents(columns());
  for (Index t = 1; t < terms->size(); ++t) {
    exponents[t] = exponents[(*terms)[t].parent] + axes[(*terms)[t].feature].exponent;
  }
  for (Index k = 0; k < targets(); ++k) exponents[terms->size() + k] = target(k).exponent;
  return exponents;
}

template <class Scalar>
Sparse<Scalar> Basis::to_raw() const {
  return binomial_map<Scalar>(*this, *this, [&](Index v, Index) { return -axes[v].offset(); });
}

template <class Scalar>
Sparse<Scalar> Basis::from_raw() const {
  return binomial_map<Scalar>(*this, *this, [&](Index v, Index) { return axes[v].offset(); });
}

template <class Scalar>
Sparse<Scalar> Basis::from(const Basis& other) const {
  return binomial_map<Scalar>(*this, other, [&](Index mine, Index theirs) {
    const Axis& axis = other.axes[theirs];
    return Dd::sum(scaled(axes[mine].shift, axis.exponent), -axis.offset());
  });
}

template Sparse<Dd> Basis::to_raw() const;
template Sparse<Big> Basis::to_raw() const;
template Sparse<Dd> Basis::from_raw() const;
template Sparse<Big> Basis::from_raw() const;
template Sparse<Dd> Basis::from(const Basis&) const;
template Sparse<Big> Basis::from(const Basis&) const;

int normalising_exponent(double size) {
  return size > 0 ? -std::clamp(std::ilogb(size), -1000, 1000) : 0;
}

}  // namespace gramfit
