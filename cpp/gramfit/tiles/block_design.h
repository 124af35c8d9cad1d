// The design of a split table. Its dense terms are made a tile at a time, as ever. Each other term
// is a product of sparse features times a dense term, and is listed by its non-zeros.
#pragma once

#include "gramfit/tiles/design.h"
#include "gramfit/tiles/split.h"

namespace gramfit {

/// One non-zero of a tile's sparse terms, weighed.
template <class Scalar>
struct Entry {
  std::int32_t term;
  std::int32_t row;
  Scalar value;
};

/// Borrows the table's memory.
class BlockDesign {
 public:
  /// Any shifts of the sparse features are taken to be 0.
  BlockDesign(const Table& table, const Basis& basis);
  BlockDesign(const BlockDesign&) = delete;  // its dense design borrows from it
  BlockDesign& operator=(const BlockDesign&) = delete;
  ~BlockDesign() = default;

  [[nodiscard]] const SplitTable& split() const { return split_; }
  [[nodiscard]] const Design& dense() const { return design_; }

  /// The whole basis's number for each column of the dense one.
  [[nodiscard]] const std::vector<Index>& columns() const { return columns_; }

  /// Lists the sparse terms row by row, given their dense terms as at(row, column).
  template <class Scalar, class Dense>
  void list(Rows rows, NonZeros& nonzeros, Dense at, std::vector<Entry<Scalar>>& entries) const;

 private:
  struct Multiple {
    std::int32_t term;
    std::int32_t column;  // of its dense part
  };

  Basis dense_basis(const Basis& basis);

  SplitTable split_;
  std::shared_ptr<const Terms> terms_;
  std::vector<double> scales_;  // of the features
  std::vector<Index> columns_;
  std::vector<std::vector<Multiple>> multiples_;  // of each product of sparse features alone
  Basis basis_;
  Design design_;
};

template <class Scalar, class Dense>
void BlockDesign::list(Rows rows, NonZeros& nonzeros, Dense at,
                       std::vector<Entry<Scalar>>& entries) const {
  const Terms& terms = *terms_;
  const bool linear = terms.linear();
  const bool weighted = design_.weighted();
  std::vector<std::pair<Index, Scalar>> products;
  entries.clear();
  nonzeros.load(rows);
  for (std::int32_t i = 0; i < rows.count; ++i) {
    const Scalar root = at(i, 0);
    if (is_zero(root)) continue;
    products.clear();
    nonzeros.each(i, [&](Index feature, double stored) {
      const Scalar value = stored * scales_[feature];
      if (!linear) return (void)products.emplace_back(1 + feature, value);
      entries.push_back(
          {static_cast<std::int32_t>(1 + feature), i, weighted ? value * root : value});
    });
    for (std::size_t p = 0, features = products.size(); p < products.size(); ++p) {
      const auto [parent, value] = products[p];
      for (const auto [term, column] : multiples_[parent]) {
        entries.push_back({term, i, value * at(i, column)});
      }
      for (std::size_t k = 0; k < features; ++k) {
        const Terms::Term wanted{parent, products[k].first - 1};
        if (wanted.feature < terms[parent].feature) continue;
        const Index t = terms.product(parent, wanted.feature);
        if (t < terms.size() && terms[t] == wanted)
          products.emplace_back(t, value * products[k].second);
      }
    }
  }
}

}  // namespace gramfit
