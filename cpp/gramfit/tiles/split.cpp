#include "gramfit/tiles/split.h"

#include <numeric>

namespace gramfit {
namespace {

/// A non-zero costs about as much as this many entries of a dense tile.
constexpr double kLeastWidthPerNonZero = 16;

/// Below this many sparse columns, tiles are quick whatever they hold.
constexpr Index kLeastSparseWidth = 24;

bool is_sparse(const Field& field) { return field.dummies || field.sparse; }

double nonzeros_per_row(const Field& field, Index rows) {
  if (!field.sparse || rows == 0) return 1;
  return static_cast<double>(field.sparse->starts[rows] - field.sparse->starts[0]) /
         static_cast<double>(rows);
}

}  // namespace

bool has_sparse_block(const Table& table) {
  Index width = 0;
  double per_row = 0;
  for (const Field& field : table.features) {
    if (!is_sparse(field)) continue;
    width += field.width;
    per_row += nonzeros_per_row(field, table.rows);
  }
  return width >= kLeastSparseWidth && !table.absorbed &&
         static_cast<double>(width) >= kLeastWidthPerNonZero * per_row;
}

SplitTable::SplitTable(const Table& table) : dense(table), total(table.variables()) {
  dense.features.clear();
  Index first = 0;
  for (const Field& field : table.features) {
    if (is_sparse(field)) {
      Field& codes = sparse.emplace_back(Part{field, first, field.width}).field;
      if (codes.dummies) codes.width = 1;
      codes.dummies = false;
      per_row += nonzeros_per_row(field, table.rows);
    } else {
      dense.features.push_back(field);
      for (Index j = 0; j < field.width; ++j) variables.push_back(first + j);
    }
    first += field.width;
  }
  for (; first < table.variables(); ++first) variables.push_back(first);
}

Basis SplitTable::unshifted(Basis basis) const {
  for (const Part& part : sparse) {
    for (Index f = part.first; f < part.first + part.width; ++f) basis.axes[f].shift = 0;
  }
  return basis;
}

SparseColumns::SparseColumns(const SplitTable& table, std::span<const Index> features)
    : width_(std::ssize(features)), starts_(table.dense.rows + 1) {
  std::vector<std::int32_t> places(table.total, -1);
  for (std::int32_t place = 0; const Index f : features) places[f] = place++;
  each_nonzero(table, table.dense.all(), true, [&](Index row, Index feature, double value) {
    if (places[feature] < 0) return;
    ++starts_[row + 1];
    columns_.push_back(places[feature]);
    values_.push_back(value);
  });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

}  // namespace gramfit
