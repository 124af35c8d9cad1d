// The inner loop: the dot products of one tile's terms with all of its columns.
//
// Columns are taken four at a time. Each group meets itself as a triangle, and then the later
// columns a few at a time, as many as leave every running sum in a register. Nothing is computed
// twice and no lane is wasted, at any width. The group stays in the first cache while the others
// stream past, and each step of the loop prefetches a little of the next tile's input.
//
// A tile's sums are short, so they round little. They are added to double-double totals.
#pragma once

#include "gramfit/gram/sums.h"
#include "gramfit/tiles/tile.h"

namespace gramfit {

/// Sums of products over rows, and what is needed to say how far to trust them.
struct Products {
  /// The kernel fills the upper triangle. Until the pass is over, `noise` holds for each column the
  /// sum over tiles of (the tile's sum of squares)².
  Sums<Dd> sums;
  Index live = 0;
  double log_roots = 0;

  /// Adds the row counts of a tile or of other products.
  void count(const auto& part) {
    live += part.live;
    log_roots += part.log_roots;
  }

  Products(Index terms, Index columns)
      : sums{large_matrix<Dd>(terms, columns), Vector<Dd>::Zero(columns - terms),
             VectorXd::Zero(columns)} {
    sums.products.setZero();
  }
};

/// Columns first, first + 1, …, end − 1.
struct Panel {
  Index first;
  Index end;
};

/// A tile with what the double-double kernel must know of it beforehand.
template <class Scalar>
class Kernel {
 public:
  /// Panels must start at multiples of this.
  static constexpr Index kGroup = 4;

  Kernel(Index capacity, Index columns) : tile(capacity, columns) {}

  /// To be called whenever the tile has been filled.
  void prepare();

  /// Adds the products of the `left` columns with the `right` ones, on and above the diagonal.
  void add_products(Panel left, Panel right, Products& total) const;

  Tile<Scalar> tile;

 private:
  VectorXd norms_;
  bool has_low_ = false;
};

}  // namespace gramfit
