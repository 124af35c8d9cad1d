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

  /// Rows without weight come out as zeros, whatever they hold. Column 0 is the root weight.
  template <class Scalar>
  void fill(Rows rows, Tile<Scalar>& tile) const;

  /// Only the first step: root weights, and the variables shifted, with no powers and no weighing.
  template <class Scalar>
  void read(Rows rows, Tile<Scalar>& tile) const;

  /// Lists the memory to prefetch before these rows are read.
  void locate(Rows rows, std::vector<Span>& spans) const;

 private:
  void read_root_weights(Rows rows, double* out) const;

  const Table& table_;
  const Basis& basis_;
  Eigen::Matrix<double, Eigen::Dynamic, 3> factors_;  // per variable: scale, offset, zero
};

}  // namespace gramfit
