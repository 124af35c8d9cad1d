#include "gramfit/gram/accumulate.h"

namespace gramfit {
namespace {

/// Columns per panel: the tile's share of one and the totals of two fit in the second cache.
constexpr Index kPanel = 96;

/// Beyond this, a tile per thread would no longer fit in it, and threads do better to share tiles.
constexpr Index kMostColumnsByRows = 384;

/// Tasks of at least this many cycles hide the cost of claiming them and of adding their sums.
constexpr double kLeastTaskCycles = 5e4;

/// Enough tasks for the threads of a large machine, where the rows allow.
Index tiles_per_task(Index tiles, double tile_cycles) {
  constexpr Index kTasks = 64;
  constexpr Index kMostTiles = 128;
  const Index least = std::max(std::clamp<Index>(tiles / 8, 2, 8),  // each task clears its own sums
                               static_cast<Index>(kLeastTaskCycles / tile_cycles));
  return std::min(std::max(tiles / kTasks, least), kMostTiles);
}

void add_upper_triangle(Products& total, const Products& part) {
  for (Index j = 0; j < total.sums.columns(); ++j) {
    const Index height = std::min(j + 1, total.sums.terms());
    total.sums.products.col(j).head(height) += part.sums.products.col(j).head(height);
  }
  total.sums.squares += part.sums.squares;
  total.sums.noise += part.sums.noise;
  total.count(part);
}

/// Each task sums a block of rows by itself.
template <class Scalar>
Products split_by_rows(Index rows, Index terms, Index columns, Index block_rows,
                       const std::function<Filler<Scalar>()>& make_filler, const Workers& workers) {
  const auto sum_block = [&](Index first, const Filler<Scalar>& fill, Kernel<Scalar>& kernel) {
    Products sum(terms, columns);
    for (Index start = first; start < std::min(first + block_rows, rows); start += kTileRows) {
      fill(start, kernel.tile);
      kernel.prepare();
      kernel.add_products({0, columns}, {0, columns}, sum);
      sum.count(kernel.tile);
    }
    return sum;
  };
  if (rows <= block_rows) {
    Kernel<Scalar> kernel(std::min(rows, kTileRows), columns);
    return sum_block(0, make_filler(), kernel);
  }
  Reduction<Products> total(ceil_divide(rows, block_rows));
  share(workers, ceil_divide(rows, block_rows), [&](Tasks& tasks) {
    const Filler<Scalar> fill = make_filler();
    Kernel<Scalar> kernel(kTileRows, columns);
    while (tasks.next()) {
      total.add(tasks.index(), sum_block(tasks.index() * block_rows, fill, kernel),
                add_upper_triangle);
    }
  });
  return total.take();
}

/// The threads fill a slab of tiles together, and then each task owns two panels' products.
template <class Scalar>
Products split_by_columns(Index rows, Index terms, Index columns,
                          const std::function<Filler<Scalar>()>& make_filler,
                          const Workers& workers) {
  Products total(terms, columns);
  const auto panel = [&](Index first) { return Panel{first, std::min(first + kPanel, columns)}; };
  std::vector<std::pair<Panel, Panel>> pairs;
  for (Index gap = (columns - 1) / kPanel * kPanel; gap >= 0; gap -= kPanel) {
    for (Index a = 0; a + gap < columns; a += kPanel) {
      if (a < terms || gap == 0) pairs.emplace_back(panel(a), panel(a + gap));
    }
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
  return total;
}

void mirror_upper_triangle(Matrix<Dd>& sums, const Workers& workers) {
  constexpr Index kStrip = 16;
  const Index size = sums.rows();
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

/// Errors of different tiles are taken as independent.
template <class Scalar>
void settle_noise(Sums<Dd>& sums, Index rows) {
  // A lane adds `run` products. A plain sum's errors grow as the root of that; an anchored sum's
  // error term grows as the root too, and so its own errors in proportion.
  const auto run = static_cast<double>(ceil_divide(std::min(rows, kTileRows), kLanes));
  const double per_tile =
      kIsDd<Scalar> ? (4 + run) * kUnitSquared : (1 + std::sqrt(run) / 8) * kUnit;
  for (Index j = 0; j < sums.columns(); ++j) {
    sums.noise[j] = std::sqrt(per_tile * std::sqrt(sums.noise[j]) +
                              square(kLeastNoise<Dd>) * std::abs(sums.diagonal(j).high));
  }
}

}  // namespace

template <class Scalar>
Products sum_products(Index rows, Index terms, Index columns,
                      const std::function<Filler<Scalar>()>& make_filler, const Workers& workers) {
  const double row_cycles = (kIsDd<Scalar> ? 3.0 : 1.0) * static_cast<double>(columns) *
                            (1 + static_cast<double>(terms) / (4 * kLanes));
  const Workers useful = workers.for_cycles(static_cast<double>(rows) * row_cycles);
  const Index block_rows = kTileRows * tiles_per_task(rows / kTileRows, kTileRows * row_cycles);
  // Many targets beside few terms have small sums, and more to gain from reading rows apart.
  const bool by_rows = terms * columns <= kMostColumnsByRows * kMostColumnsByRows &&
                       (terms <= 2 * kPanel || rows > 2 * block_rows);
  Products total = by_rows ? split_by_rows(rows, terms, columns, block_rows, make_filler, useful)
                           : split_by_columns(rows, terms, columns, make_filler, useful);
  mirror_upper_triangle(total.sums.products, workers);
  settle_noise<Scalar>(total.sums, rows);
  return total;
}

template Products sum_products(Index, Index, Index, const std::function<Filler<double>()>&,
                               const Workers&);
template Products sum_products(Index, Index, Index, const std::function<Filler<Dd>()>&,
                               const Workers&);

}  // namespace gramfit
