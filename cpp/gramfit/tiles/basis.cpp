#include "gramfit/tiles/basis.h"

#include <algorithm>

namespace gramfit {
namespace {

/// Expands the columns of `moved`, whose variables are z + step(variable), in the columns of z.
template <class Step>
Sparse binomial_map(const Basis& basis, const Basis& moved, Step step) {
  const Terms& terms = *moved.terms;
  Sparse map(basis.columns(), moved.columns());
  map.reserve(2 * moved.columns());
  std::vector<std::pair<Index, Dd>> parts;
  for (Index j = 0; j < moved.columns(); ++j) {
    map.startVec(j);
    if (j == 0) {
      map.insertBack(0, 0) = 1.0;
    } else if (j >= terms.size() || terms[j].parent == 0) {
      const Index variable = j < terms.size() ? j - 1 : terms.features() + j - terms.size();
      const Index old_variable = basis.counterpart(moved, variable);
      const Dd amount = step(old_variable, variable);
      if (amount.high != 0) map.insertBack(0, j) = amount;
      map.insertBack(basis.column_of(old_variable), j) = 1.0;
    } else {
      const auto [parent, feature] = terms[j];
      const Dd amount = step(feature, feature);
      parts.clear();
      for (Sparse::InnerIterator entry(map, parent); entry; ++entry) {
        if (amount.high != 0) parts.emplace_back(entry.row(), entry.value() * amount);
        parts.emplace_back(terms.product(entry.row(), feature), entry.value());
      }
      std::ranges::sort(parts, {}, &std::pair<Index, Dd>::first);
      for (auto part = parts.begin(); part != parts.end();) {
        const Index row = part->first;
        Dd& sum = map.insertBack(row, j);
        for (sum = 0.0; part != parts.end() && part->first == row; ++part) sum += part->second;
      }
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

Sparse Basis::to_unshifted() const {
  return binomial_map(*this, *this, [&](Index v, Index) { return Dd(-axes[v].offset()); });
}

Sparse Basis::from_unshifted() const {
  return binomial_map(*this, *this, [&](Index v, Index) { return Dd(axes[v].offset()); });
}

Sparse Basis::from(const Basis& other) const {
  return binomial_map(*this, other, [&](Index mine, Index theirs) {
    return Dd::sum(axes[mine].offset(), -other.axes[theirs].offset());
  });
}

int normalising_exponent(double size) {
  return size > 0 ? -std::clamp(std::ilogb(size), -1000, 1000) : 0;
}

}  // namespace gramfit
