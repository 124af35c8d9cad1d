// The design matrix, made one tile at a time: read, shift, raise to powers, weigh.
#pragma once

#include "gramfit/table/table.h"
#include "gramfit/tiles/basis.h"
#include "gramfit/tiles/tile.h"

namespace gramfit {

/// Borrows the table and the basis. A table without targets fills the terms' columns only.
class Design {
 public:
  Design(const Table& table, const Basis& basis);

  [[nodiscard]] const Basis& basis() const { return basis_; }
  [[nodiscard]] Index columns() const { return basis_.terms->size() + total_width(table_.targets); }

  [[nodiscard]] bool weighted() const { return table_.weighted(); }

  /// Rows without weight come out as zeros, whatever they hold. Column 0 is the root weight.
  template <class Scalar>
  void fill(Rows rows, Tile<Scalar>& tile) const;

  /// Only the first step: root weights, and the variables shifted, with no powers and no weighing.
  template <class Scalar>
  void read(Rows rows, Tile<Scalar>& tile) const;

  /// One row of what fill() would make, in any precision, from a tile as read() leaves it.
  template <class Scalar>
  [[nodiscard]] Vector<Scalar> row(const Tile<Dd>& tile, Index i) const {
    const Terms& terms = *basis_.terms;
    Vector<Scalar> z = Vector<Scalar>::Zero(columns());
    if (tile.high(i, 0) == 0) return z;
    const auto variable = [&](Index j) { return Scalar(Dd(tile.high(i, j), tile.low(i, j))); };
    z[0] = tile.high(i, 0);
    for (Index j = 1; j < z.size(); ++j) {
      z[j] = j < terms.size() ? z[terms[j].parent] * variable(1 + terms[j].feature)
                              : z[0] * variable(j);
    }
    return z;
  }

  /// Whether row() can be asked for that row.
  [[nodiscard]] bool is_finite(const Tile<Dd>& tile, Index i) const {
    return tile.high(i, 0) == 0 ||
           (tile.high.row(i).head(1 + total_width(table_.features)).allFinite() &&
            tile.high.row(i).tail(total_width(table_.targets)).allFinite());
  }

  /// Lists the memory to prefetch before these rows are read.
  void locate(Rows rows, std::vector<Span>& spans) const;

 private:
  void read_root_weights(Rows rows, double* out) const;

  const Table& table_;
  const Basis& basis_;
  Eigen::Matrix<double, Eigen::Dynamic, 3> factors_;  // per variable: scale, offset, zero
};

}  // namespace gramfit
