// A table's columns in two blocks: the dense ones, and the dummies and sparse matrices, which are
// read by their non-zeros.
//
// Sparse features take no shift, which would fill their zeros. With a share d of non-zeros,
// centring them afterwards cancels no more than a factor 1/(1 − d).
#pragma once

#include <span>

#include "gramfit/table/table.h"
#include "gramfit/tiles/basis.h"
#include "gramfit/tiles/tile.h"

namespace gramfit {

/// Whether a table has so many mostly empty columns that it is best taken in two blocks.
bool has_sparse_block(const Table& table);

struct SplitTable {
  /// A sparse matrix, or the codes of some dummies.
  struct Part {
    Field field;
    Index first;  ///< among the whole table's features
    Index width;
  };

  explicit SplitTable(const Table& table);

  /// The same basis with no shift on the sparse features.
  [[nodiscard]] Basis unshifted(Basis basis) const;

  /// Leaves only the sparse matrices, whose values are not known beforehand.
  void forget_dummies() {
    std::erase_if(sparse, [](const Part& part) { return !part.field.sparse; });
  }

  /// The number of sparse features.
  [[nodiscard]] Index width() const { return total - std::ssize(variables); }

  Table dense;                   ///< with the targets and the weights
  std::vector<Index> variables;  ///< the whole table's number for each of its variables
  std::vector<Part> sparse;
  Index total;         ///< the whole table's variables
  double per_row = 0;  ///< about how many non-zeros a row has
};

/// One thread's way to the non-zeros of a tile of rows. Borrows the table.
class NonZeros {
 public:
  explicit NonZeros(const SplitTable& table)
      : parts_(table.sparse), codes_(kTileRows, std::ssize(table.sparse)) {}

  void load(Rows rows) {
    rows_ = rows;
    for (Index p = 0; p < codes_.cols(); ++p) {
      if (!parts_[p].field.sparse) parts_[p].field.read(rows, Destination::plain(&codes_(0, p)));
    }
  }

  /// Calls visit(feature, value) for those of the i-th row, with rising features.
  template <class Visit>
  void each(Index i, Visit visit) const {
    for (Index p = 0; p < codes_.cols(); ++p) {
      const auto& [field, first, width] = parts_[p];
      if (field.sparse) {
        each_stored(*field.sparse, first, rows_[i], visit);
      } else if (const Index j = static_cast<Index>(codes_(i, p)) - field.first_level;
                 j >= 0 && j < width) {
        visit(first + j, 1.0);
      }
    }
  }

  /// Calls loop(each), with an each(i, onward, visit) that is as plain as these rows allow. If
  /// `onward`, it asks for the memory of later rows.
  template <class Loop>
  void with_each(Loop loop) const {
    constexpr Index kAhead = 256;  // non-zeros
    if (parts_.size() > 1 || !parts_[0].field.sparse || rows_.order != nullptr) {
      return loop([this](Index i, bool, auto visit) { this->each(i, visit); });
    }
    loop([matrix = *parts_[0].field.sparse, first = parts_[0].first, top = rows_.first](
             Index i, bool onward, auto visit) {
      const auto ask = [&](const auto* stored) {
        const auto size = static_cast<Index>(sizeof *stored);
        const Index start = matrix.starts[top + i];
        prefetch(reinterpret_cast<std::uintptr_t>(stored) + (start + kAhead) * size,
                 (matrix.starts[top + i + 1] - start) * size);
      };
      if (onward) ask(matrix.values), ask(matrix.columns);
      each_stored(matrix, first, top + i, visit);
    });
  }

 private:
  template <class Visit>
  static void each_stored(Field::Compressed matrix, Index first, Index row, Visit visit) {
    for (std::int64_t k = matrix.starts[row], end = matrix.starts[row + 1]; k < end; ++k) {
      visit(first + matrix.columns[k], matrix.values[k]);
    }
  }

  const std::vector<SplitTable::Part>& parts_;
  MatrixXd codes_;
  Rows rows_;
};

/// Calls visit(row, feature, value) for the non-zeros of the rows with weight, or of all, in order.
template <class Visit>
void each_nonzero(const SplitTable& table, Rows rows, bool all, Visit visit) {
  NonZeros nonzeros(table);
  ArrayXd weights = ArrayXd::Ones(kTileRows);
  const bool* keep = all ? nullptr : table.dense.keep;
  for (Index start = 0; start < rows.count && !table.sparse.empty(); start += kTileRows) {
    const Rows part = rows.slice(start, kTileRows);
    nonzeros.load(part);
    if (table.dense.weights && !all) {
      table.dense.weights->read(part, Destination::plain(weights.data()));
    }
    for (Index i = 0; i < part.count; ++i) {
      if (weights[i] == 0 || (keep != nullptr && !keep[part[i]])) continue;
      nonzeros.each(i, [&](Index feature, double value) { visit(part[i], feature, value); });
    }
  }
}

/// Some of a table's sparse features, copied into a sparse matrix of their own.
class SparseColumns {
 public:
  /// The features rise.
  SparseColumns(const SplitTable& table, std::span<const Index> features);

  /// It borrows these columns.
  [[nodiscard]] Field field() const {
    return {.width = width_, .sparse = {{starts_.data(), columns_.data(), values_.data()}}};
  }

 private:
  Index width_;
  std::vector<std::int64_t> starts_;
  std::vector<std::int32_t> columns_;
  std::vector<double> values_;
};

}  // namespace gramfit
