// The design times some combinations of its terms, rounded to float64, one tile at a time.
#pragma once

#include <numeric>

#include "gramfit/base/parallel.h"
#include "gramfit/tiles/combination.h"
#include "gramfit/tiles/design.h"
#include "gramfit/tiles/product.h"

namespace gramfit {

/// After `before` plain outputs, the residuals of each of `count` targets.
inline ResidualsOf residuals_after(Index before, Index count) {
  ResidualsOf targets(before + count, -1);
  std::iota(targets.begin() + before, targets.end(), 0);
  return targets;
}

/// For a table with a sparse block, the same outputs once its sparse features are not shifted.
/// Nothing, if it has none, or if that would make them cancel.
std::optional<Matrix<Dd>> unshifted_outputs(const Table& table, const Basis& basis,
                                            const Combination& outputs);

class Projection {
 public:
  /// Borrows the table and the basis. With `skip_zeros` off, a NaN in any feature shows.
  Projection(const Table& table, const Basis& basis, const Combination& outputs,
             const ResidualsOf& targets = {}, bool skip_zeros = true);
  Projection(const Projection&) = delete;  // its evaluators point into it
  Projection& operator=(const Projection&) = delete;
  ~Projection() = default;

  /// One thread's scratch space. Each call returns a padded view, valid until the next.
  using Evaluator = std::function<Eigen::Ref<MatrixXd>(Rows)>;
  [[nodiscard]] Evaluator evaluator(Index capacity) const { return make_(design_, capacity); }

  [[nodiscard]] RowBlocks blocks(Rows rows) const { return {rows, touched_, cache_}; }

  /// Runs block(tasks, each_tile) as one task for each of blocks(). There, each_tile(visit) calls
  /// visit(position of its first row, tile without its padding) for the block's tiles.
  template <class Block>
  void sweep(Rows rows, const Workers& workers, Block block) const {
    const RowBlocks cut = blocks(rows);
    const double cycles = row_cycles_ * static_cast<double>(rows.count);
    share(workers.for_cycles(cycles), cut.count(), [&](Tasks& tasks) {
      const Evaluator evaluate = evaluator(cut.capacity());
      while (tasks.next()) {
        block(tasks, [&](auto visit) {
          cut.each_tile(tasks.index(), [&](Rows part) {
            visit(part.first - rows.first, evaluate(part).topRows(part.count));
          });
        });
      }
    });
  }

 private:
  Design design_;
  std::function<Evaluator(const Design&, Index capacity)> make_;
  Index touched_;  // columns of a tile
  Index cache_ = RowBlocks::kSecondCache;
  double row_cycles_;
};

}  // namespace gramfit
