#include "gramfit/gram/accumulate.h"

namespace gramfit {
namespace {

/// Columns per panel: the tile's share of one and the totals of two fit in the second cache.
constexpr Index kPanel = 96;

/// Beyond this, a tile per thread would no longer fit in it, and threads do better to share tiles.
constexpr Index kMostColumnsByRows = 384;

/// Each task sums a block of rows by itself, and the blocks are added in order.
template <class Scalar>
void split_by_rows(Index rows, const std::function<Filler<Scalar>()>& make_filler,
                   const Workers& workers, Products& total) {
  const Index columns = total.sums.cols();
  const Index block_rows = kTileRows * std::clamp<Index>(rows / kTileRows / 16, 4, 128);
  share(workers, ceil_divide(rows, block_rows), [&](Tasks& tasks) {
    const Filler<Scalar> fill = make_filler();
    Kernel<Scalar> kernel(std::min(rows, kTileRows), columns);
    const auto sum_block = [&](Products& sum) {
      const Index first = tasks.index() * block_rows;
      for (Index start = first; start < std::min(first + block_rows, rows); start += kTileRows) {
        fill(start, kernel.tile);
        kernel.prepare();
        kernel.add_products({0, columns}, {0, columns}, sum);
        sum.count(kernel.tile);
      }
    };
    while (tasks.next()) {
      if (rows <= block_rows) return sum_block(total);
      Products block(columns);
      sum_block(block);
      tasks.in_order([&] {
        for (Index j = 0; j < columns; ++j) {
          total.sums.col(j).head(j + 1) += block.sums.col(j).head(j + 1);
        }
        total.lumpiness += block.lumpiness;
        total.count(block);
      });
    }
  });
}

/// The threads fill a slab of tiles together, and then each task owns two panels' products.
template <class Scalar>
void split_by_columns(Index rows, const std::function<Filler<Scalar>()>& make_filler,
                      const Workers& workers, Products& total) {
  const Index columns = total.sums.cols();
  const auto panel = [&](Index first) { return Panel{first, std::min(first + kPanel, columns)}; };
  std::vector<std::pair<Panel, Panel>> pairs;
  for (Index gap = (columns - 1) / kPanel * kPanel; gap >= 0; gap -= kPanel) {
    for (Index a = 0; a + gap < columns; a += kPanel) pairs.emplace_back(panel(a), panel(a + gap));
  }
  const Index tiles = ceil_divide(rows, kTileRows);
  const Index slab_tiles = std::min(tiles, std::clamp<Index>(4096 / columns, 4, 16) & ~Index{1});
  std::vector<Kernel<Scalar>> slab;
  slab.reserve(slab_tiles);
  for (Index t = 0; t < slab_tiles; ++t) slab.emplace_back(std::min(rows, kTileRows), columns);

  for (Index first = 0; first < tiles; first += slab_tiles) {
    const Index count = std::min(slab_tiles, tiles - first);
    share(workers, count, [&](Tasks& tasks) {
      const Filler<Scalar> fill = make_filler();
      while (tasks.next()) {
        Kernel<Scalar>& kernel = slab[tasks.index()];
        fill((first + tasks.index()) * kTileRows, kernel.tile);
        kernel.tile.lookahead.clear();
        kernel.prepare();
      }
    });
    for_each_task(workers, std::ssize(pairs), [&](Index task) {
      const auto [left, right] = pairs[task];
      for (Index t = 0; t < count; ++t) slab[t].add_products(left, right, total);
    });
    for (Index t = 0; t < count; ++t) total.count(slab[t].tile);
  }
}

void mirror_upper_triangle(Matrix<Dd>& sums, const Workers& workers) {
  constexpr Index kStrip = 16;
  const Index size = sums.cols();
  const auto strip = [&](Index task) {
    for (Index i = task * kStrip; i < size; ++i) {
      for (Index j = task * kStrip; j < std::min((task + 1) * kStrip, i); ++j) {
        sums(i, j) = sums(j, i);
      }
    }
  };
  if (size <= kStrip) return strip(0);
  for_each_task(workers.for_cycles(square(static_cast<double>(size))), ceil_divide(size, kStrip),
                strip);
}

}  // namespace

template <class Scalar>
Products sum_products(Index rows, Index columns, const std::function<Filler<Scalar>()>& make_filler,
                      const Workers& workers) {
  const auto width = static_cast<double>(columns);
  const double row_cycles = (kIsDd<Scalar> ? 3 : 1) * width * (1 + width / (4 * kLanes));
  const Workers useful = workers.for_cycles(static_cast<double>(rows) * row_cycles);
  Products total(columns);
  if (columns <= kMostColumnsByRows) {
    split_by_rows(rows, make_filler, useful, total);
  } else {
    split_by_columns(rows, make_filler, useful, total);
  }
  mirror_upper_triangle(total.sums, workers);
  return total;
}

template <class Scalar>
VectorXd rounding_noise(const Products& products, Index rows) {
  // A lane adds `run` products. A plain sum's errors grow as the root of that; an anchored sum's
  // error term grows as the root too, and so its own errors in proportion.
  const auto run = static_cast<double>(ceil_divide(std::min(rows, kTileRows), kLanes));
  const double per_tile =
      kIsDd<Scalar> ? (4 + run) * kUnitSquared : (1 + std::sqrt(run) / 8) * kUnit;
  return (per_tile * products.lumpiness.array().sqrt() +
          4 * kUnitSquared * products.sums.diagonal().template cast<double>().array().abs())
      .sqrt();
}

template Products sum_products(Index, Index, const std::function<Filler<double>()>&,
                               const Workers&);
template Products sum_products(Index, Index, const std::function<Filler<Dd>()>&, const Workers&);
template VectorXd rounding_noise<double>(const Products&, Index);
template VectorXd rounding_noise<Dd>(const Products&, Index);

}  // namespace gramfit
