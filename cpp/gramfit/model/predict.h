// Passes that apply a solution to rows.
#pragma once

#include "gramfit/solve/solution.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// The design times a matrix, rounded to float64, one tile at a time.
class Projection {
 public:
  /// Borrows the table and the basis. `precise` makes tiles and products in double-double.
  Projection(const Table& table, const Basis& basis, const Matrix<Dd>& matrix, bool precise,
             bool skip_zeros = true);

  /// One thread's scratch space. Each call returns a padded view, valid until the next.
  using Reader = std::function<Eigen::Ref<MatrixXd>(Rows)>;
  [[nodiscard]] Reader reader(Index capacity) const { return make_reader_(design_, capacity); }

  /// Runs block(tasks, each_tile) as one task per block of rows. There, each_tile(visit) calls
  /// visit(first row, tile without its padding) for the block's tiles.
  template <class Block>
  void sweep(Index rows, const Workers& workers, Block block) const {
    constexpr Index kBlockRows = 16 * kTileRows;
    const auto cycles = static_cast<double>(rows * touched_ * (8 + outputs_)) / 8;
    share(workers.for_cycles(cycles), ceil_divide(rows, kBlockRows), [&](Tasks& tasks) {
      const Reader read = reader(std::min(rows, tile_rows_));
      while (tasks.next()) {
        const Rows part = Rows{.count = rows}.slice(tasks.index() * kBlockRows, kBlockRows);
        block(tasks, [&](auto visit) {
          for (Index start = 0; start < part.count; start += tile_rows_) {
            const Rows tile = part.slice(start, tile_rows_);
            visit(tile.first, read(tile).topRows(tile.count));
          }
        });
      }
    });
  }

 private:
  Design design_;
  std::function<Reader(const Design&, Index capacity)> make_reader_;
  Index touched_;  // columns of a tile
  Index outputs_;
  Index tile_rows_ = kTileRows;
};

/// Writes the predictions for a table without targets. Returns whether all of them are finite.
bool predict(const Solution& solution, const Table& table, Eigen::Ref<MatrixXd> out,
             const Workers& workers);

/// Per target, √Σw·r² on a table with targets.
VectorXd residual_norms(const Solution& solution, const Table& table, const Workers& workers);

}  // namespace gramfit
