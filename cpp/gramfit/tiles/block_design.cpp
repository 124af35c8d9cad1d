#include "gramfit/tiles/block_design.h"

namespace gramfit {

BlockDesign::BlockDesign(const Table& table, const Basis& basis)
    : split_(table),
      terms_(basis.terms),
      basis_(dense_basis(basis)),
      design_(split_.dense, basis_) {}

/// Also sorts the terms into the two blocks.
Basis BlockDesign::dense_basis(const Basis& basis) {
  const Terms& terms = *terms_;
  Basis dense{.weight_exponent = basis.weight_exponent};
  std::vector<Index> numbers(terms.features(), -1);  // of the dense features among themselves
  std::vector<Index> categories;
  for (const Index v : split_.variables) {
    if (v >= terms.features()) break;
    numbers[v] = std::ssize(categories);
    categories.push_back(terms.categories()[v]);
    dense.axes.push_back(basis.axes[v]);
  }
  for (Index k = 0; k < basis.targets(); ++k) dense.axes.push_back(basis.target(k));
  for (Index f = 0; f < terms.features(); ++f)
    scales_.push_back(scaled(1.0, basis.axes[f].exponent));

  std::vector<Index> sparse_parts(terms.size());
  std::vector<Index> dense_parts(terms.size());
  std::vector<std::int32_t> places(terms.size());  // of the dense terms among themselves
  std::vector<std::vector<Index>> monomials;
  columns_ = {0};
  if (!terms.linear()) multiples_.resize(terms.size());
  for (Index t = 1; t < terms.size(); ++t) {
    const auto [parent, f] = terms[t];
    sparse_parts[t] = sparse_parts[parent];
    dense_parts[t] = dense_parts[parent];
    Index& part = numbers[f] < 0 ? sparse_parts[t] : dense_parts[t];
    part = terms.product(part, f);
    if (sparse_parts[t] == 0) {
      places[t] = static_cast<std::int32_t>(columns_.size());
      columns_.push_back(t);
      monomials.push_back(parent == 0 ? std::vector<Index>() : monomials[places[parent] - 1]);
      monomials.back().push_back(numbers[f]);
    } else if (!terms.linear()) {
      multiples_[sparse_parts[t]].push_back({static_cast<std::int32_t>(t), places[dense_parts[t]]});
    }
  }
  for (Index k = 0; k < basis.targets(); ++k) columns_.push_back(terms.size() + k);
  dense.terms = std::make_shared<const Terms>(categories, monomials,
                                              std::vector(monomials.size(), Role::kFitted));
  return dense;
}

}  // namespace gramfit
