#include "gramfit/many/segment.h"

namespace gramfit {
namespace {

/// after = before + z·zᵀ, packed, where z is a row of the tile.
void add_outer(const Tile<Dd>& tile, Index row, std::vector<Lane>& z, const Lane* before,
               Lane* after) {
  const Index columns = tile.columns();
  for (Index first = 0; first < columns; first += kLanes) {
    const auto gather = [&](const MatrixXd& plane) {
      return make_vec([&](Index lane) { return plane(row, std::min(first + lane, columns - 1)); });
    };
    z[first / kLanes] = {gather(tile.high), gather(tile.low)};
  }
  each_packed(columns, [&](Index place, Index i, Index j) {
    const Lane factor = broadcast(Dd(tile.high(row, j), tile.low(row, j)));
    after[place] = multiply_add(factor, z[i / kLanes], before[place]);
  });
}

}  // namespace

SegmentSummer::SegmentSummer(const Table& table, const Ranges& ranges, const Basis& raw,
                             bool shifted)
    : table_(table),
      ranges_(ranges),
      raw_design_(table, raw),
      basis_(raw),
      shifted_(shifted),
      kernel_(kTileRows, raw.columns()),
      ahead_(kTileRows, raw.columns()),
      products_(raw.terms->size(), raw.columns()),
      row_(ceil_divide(raw.columns(), kLanes)),
      zeros_(each_packed(raw.columns(), [](Index, Index, Index) {})) {}

/// A range that shares no rows, as a group does, goes through the tile kernel.
void SegmentSummer::queue_alone(const Design& design, Index range, LaneSolver& solver) {
  const Rows rows = ranges_[range];
  const Index columns = basis_.columns();
  Sums<Dd>& sums = products_.sums;
  sums.products.setZero();
  sums.squares.setZero();
  for (Index start = 0; start < rows.count; start += kTileRows) {
    design.fill(rows.slice(start, kTileRows), kernel_.tile);
    kernel_.prepare();
    kernel_.add_products({0, columns}, {0, columns}, products_);
  }
  each_packed(columns, [&](Index place, Index i, Index j) {
    const auto sum = [&](Index lane) {
      return j < sums.terms() ? sums.products(j, std::min(i + lane, columns - 1))
                              : sums.diagonal(j);
    };
    prefix_[place] = {make_vec([&](Index lane) { return sum(lane).high; }),
                      make_vec([&](Index lane) { return sum(lane).low; })};
  });
  solver.add(range, basis_, prefix_.data(), zeros_.data());
}

/// Entry i of suffixes_ becomes `later` plus the sums of rows i, i + 1, … of one tile.
void SegmentSummer::sum_suffixes(const Design& design, Rows rows, const Lane* later) {
  suffixes_.resize(std::max(suffixes_.size(), rows.count * zeros_.size()));
  design.fill(rows, kernel_.tile);
  for (Index i = rows.count - 1; i >= 0; --i) {
    add_outer(kernel_.tile, i, row_, later, nth(suffixes_, i));
    later = nth(suffixes_, i);
  }
}

void SegmentSummer::queue(Index first, Index end, LaneSolver& solver, const Workers& workers) {
  const Index pivot = ranges_.ends[first] - 1;
  if (shifted_) {
    raw_design_.read(ranges_.rows.slice(pivot, 1), ahead_);
    for (Index v = 0; v < basis_.variables(); ++v)
      basis_.axes[v].shift = ahead_.high(0, basis_.column_of(v));
  }
  const Design design(table_, basis_);
  prefix_ = zeros_;
  if (end == first + 1) return queue_alone(design, first, solver);

  // Only one tile's suffixes are held at a time, so the memory hardly grows with the window.
  const Rows before = ranges_.rows.slice(ranges_.starts[first], pivot - ranges_.starts[first]);
  // Where sums are large, tiles of about the window's root make the fewest to hold.
  constexpr Index kSuffixBytes = 1 << 22;
  const auto bytes = static_cast<Index>(zeros_.size() * sizeof(Lane));
  const auto root = static_cast<Index>(std::sqrt(before.count)) + 1;
  const Index height = std::min(std::max(kSuffixBytes / bytes, root), kTileRows);
  const Index poll_mask =
      static_cast<Index>(std::bit_floor<std::size_t>(kSuffixBytes / 16 / bytes + 1)) - 1;
  const auto tile_before = [&](Index t) { return before.slice(t * height, height); };
  const Index tiles = ceil_divide(before.count, height);
  checkpoints_.assign(tiles * zeros_.size(), Lane{});
  for (Index t = tiles - 1; t > 0; --t) {
    workers.poll();
    sum_suffixes(design, tile_before(t), nth(checkpoints_, t));
    std::copy_n(suffixes_.begin(), zeros_.size(), nth(checkpoints_, t - 1));
  }

  const Rows after = ranges_.rows.slice(pivot, ranges_.ends[end - 1] - pivot);
  Index summed = 0;
  Index held = -height;  // the first row of the tile whose suffixes are at hand
  for (Index range = first; range < end; ++range) {
    for (; pivot + summed < ranges_.ends[range]; ++summed) {
      if (summed % kTileRows == 0) design.fill(after.slice(summed, kTileRows), ahead_);
      if ((summed & poll_mask) == poll_mask) workers.poll();
      add_outer(ahead_, summed % kTileRows, row_, prefix_.data(), prefix_.data());
    }
    if (ranges_.count(range) < ranges_.min_rows) continue;
    const Index skipped = ranges_.starts[range] - ranges_.starts[first];
    if (skipped < before.count && skipped >= held + height) {
      held = skipped - skipped % height;
      sum_suffixes(design, tile_before(held / height), nth(checkpoints_, held / height));
    }
    const Lane* suffix = skipped < before.count ? nth(suffixes_, skipped - held) : zeros_.data();
    solver.add(range, basis_, prefix_.data(), suffix);
  }
}

}  // namespace gramfit
