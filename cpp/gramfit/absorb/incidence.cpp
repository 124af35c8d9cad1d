#include "gramfit/absorb/incidence.h"

#include <array>
#include <numeric>
#include <span>

#include "gramfit/tiles/scan.h"

namespace gramfit {
namespace {

/// Each row's weight as a tile has it, or nothing if all are 1.
VectorXd row_weights(Table table, int exponent, const Workers& workers) {
  if (!table.weighted()) return {};
  table.features.clear();
  table.targets.clear();
  VectorXd weights(table.rows);
  const double scale = table.weights ? scaled(1.0, exponent) : 1;
  scan(table, table.all(), 0, workers, [&](Tasks&, auto each_tile) {
    each_tile([&](Tile<double>& tile, Rows part) {
      weights.segment(part.first, part.count) = (tile.values(0) * scale).square();
    });
  });
  return weights;
}

/// Builds a table one major level after another, joining entries of the same minor level.
class Tabulator {
 public:
  Tabulator(CrossTable& table, Index minor_levels, Index most_entries)
      : table_(table), places_(minor_levels, -1) {
    table.starts.assign(1, 0);
    table.levels.reserve(most_entries);
    table.weights.reserve(most_entries);
    table.counts.reserve(most_entries);
    prefer_large_pages(table.weights.data(), most_entries * sizeof(double));
  }

  void add(Level minor, double weight, std::uint32_t count) {
    if (Index& place = places_[minor]; place < table_.starts.back()) {
      place = std::ssize(table_.levels);
      table_.levels.push_back(minor);
      table_.weights.push_back(weight);
      table_.counts.push_back(count);
    } else {
      table_.weights[place] += weight;
      table_.counts[place] += count;
    }
  }

  void end_level() { table_.starts.push_back(std::ssize(table_.levels)); }

 private:
  CrossTable& table_;
  std::vector<Index> places_;  // of each minor level's last entry
};

/// `counts` are those of the major levels.
void tabulate(CrossTable& table, const FactorCodes& factors, Index rows, const VectorXd& weights,
              std::span<const Index> counts) {
  const Level* major = factors.codes[table.major];
  const Level* minor = factors.codes[table.minor];
  const bool weighted = weights.size() > 0;
  std::vector<Index> ends(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), ends.begin(), Index{0});
  const Index live = ends.back() + counts.back();

  // A counting sort by the major level, which a panel in its usual order does not need.
  const double* sorted_weights = weights.data();
  Matrix<Level> moved;
  MatrixXd moved_weights;
  if (live < rows || !std::is_sorted(major, major + rows)) {
    moved = large_matrix<Level>(live, 1);
    moved_weights = large_matrix<double>(weighted ? live : 0, 1);
    for (Index i = 0; i < rows; ++i) {
      if (weighted && weights[i] == 0) continue;
      const Index place = ends[major[i]]++;
      moved(place) = minor[i];
      if (weighted) moved_weights(place) = weights[i];
    }
    minor = moved.data();
    sorted_weights = moved_weights.data();
  }
  const Index minor_levels = factors.levels(table.minor);
  Tabulator tabulator(table, minor_levels, std::min(live, std::ssize(counts) * minor_levels));
  for (Index i = 0; const Index count : counts) {
    for (const Index end = i + count; i < end; ++i) {
      tabulator.add(minor[i], weighted ? sorted_weights[i] : 1, 1);
    }
    tabulator.end_level();
  }
}

Level root_of(std::vector<Level>& parents, Level level) {
  while (parents[level] != level) level = parents[level] = parents[parents[level]];
  return level;
}

/// Takes away lone rows one by one. Each level keeps the exclusive or of its rows' levels in every
/// factor, so its last row is known by its levels. Calls gone(those) for each.
template <class Gone>
void peel_singletons(const Incidence& incidence, std::vector<Index>& counts, Gone gone) {
  const std::vector<Index>& starts = incidence.starts;
  Matrix<Level> partners = Matrix<Level>::Zero(incidence.factors(), starts.back());
  for (const CrossTable& table : incidence.tables) {
    table.each([&](Index level, Index k) {
      if (table.counts[k] % 2 == 0) return;
      partners(table.minor, starts[table.major] + level) ^= table.levels[k];
      partners(table.major, starts[table.minor] + table.levels[k]) ^= static_cast<Level>(level);
    });
  }
  std::vector<Index> lone;
  for (Index level = 0; level < starts.back(); ++level) {
    if (counts[level] == 1) lone.push_back(level);
  }
  Vector<Level> row;
  while (!lone.empty()) {
    const Index level = lone.back();
    lone.pop_back();
    if (counts[level] != 1) continue;
    const Index own = std::ranges::upper_bound(starts, level) - starts.begin() - 1;
    row = partners.col(level);
    row[own] = static_cast<Level>(level - starts[own]);
    for (Index f = 0; f < row.size(); ++f) {
      const Index other = starts[f] + row[f];
      for (Index g = 0; g < row.size(); ++g) partners(g, other) ^= row[g];
      if (--counts[other] == 1) lone.push_back(other);
    }
    gone(row);
  }
}

}  // namespace

Incidence::Incidence(const Table& table, int weight_exponent, const Workers& workers)
    : starts(table.absorbed->factors.starts), counts(starts.back()) {
  const FactorCodes& codes = table.absorbed->factors;
  const VectorXd weights = row_weights(table, weight_exponent, workers);
  const Workers useful = workers.for_cycles(static_cast<double>(8 * table.rows));
  for_each_task(useful, factors(), [&](Index f) {
    Index* count = counts.data() + starts[f];
    const Level* code = codes.codes[f];
    for (Index i = 0, rows = table.rows; i < rows; ++i) {
      count[code[i]] += weights.size() == 0 || weights[i] != 0 ? 1 : 0;
    }
  });
  for (Index g = 1; g < factors(); ++g) {
    for (Index f = 0; f < g; ++f) {
      tables.push_back(levels(f) >= levels(g) ? CrossTable{f, g} : CrossTable{g, f});
    }
  }
  for_each_task(useful, std::ssize(tables), [&](Index t) {
    const Index major = tables[t].major;
    tabulate(tables[t], codes, table.rows, weights,
             std::span(counts).subspan(starts[major], levels(major)));
  });
}

Incidence::Incidence(const Incidence& a, const Incidence& b) : starts(a.starts), counts(a.counts) {
  std::ranges::transform(counts, b.counts, counts.begin(), std::plus());
  for (std::size_t t = 0; t < a.tables.size(); ++t) {
    const std::array<const CrossTable*, 2> parts{&a.tables[t], &b.tables[t]};
    CrossTable total{parts[0]->major, parts[0]->minor};
    Tabulator tabulator(total, levels(total.minor),
                        parts[0]->starts.back() + parts[1]->starts.back());
    for (Index level = 0; level < levels(total.major); ++level) {
      for (const CrossTable* part : parts) {
        for (Index k = part->starts[level]; k < part->starts[level + 1]; ++k) {
          tabulator.add(part->levels[k], part->weights[k], part->counts[k]);
        }
      }
      tabulator.end_level();
    }
    tables.push_back(std::move(total));
  }
}

Index Incidence::largest() const {
  Index largest = 0;
  for (Index f = 1; f < factors(); ++f) largest = levels(f) > levels(largest) ? f : largest;
  return largest;
}

const CrossTable& Incidence::table(Index f, Index g) const {
  const auto [first, second] = std::minmax(f, g);
  return tables[second * (second - 1) / 2 + first];
}

std::vector<Level> Incidence::components(const CrossTable& table,
                                         const std::vector<std::uint32_t>& rows) const {
  // The minor levels are joined through each major one, which then follows any of its own.
  std::vector<Level> roots(starts.back());
  std::iota(roots.begin(), roots.end(), 0);
  for (Index level = 0; level < levels(table.major); ++level) {
    Level joined = -1;
    for (Index k = table.starts[level]; k < table.starts[level + 1]; ++k) {
      if (rows[k] == 0) continue;
      const Level root = root_of(roots, static_cast<Level>(starts[table.minor]) + table.levels[k]);
      if (joined < 0) joined = root;
      if (root != joined) joined = roots[std::max(root, joined)] = std::min(root, joined);
    }
    if (joined >= 0) roots[starts[table.major] + level] = joined;
  }
  for (Level level = 0; level < starts.back(); ++level) roots[level] = root_of(roots, level);
  return roots;
}

Core::Core(const Incidence& incidence) : counts(incidence.counts) {
  const CrossTable* pairs = incidence.factors() > 1 ? &incidence.table(0, 1) : nullptr;
  std::vector<std::uint32_t> rows;  // of that table's entries, once any are gone
  if (std::ranges::find(counts, 1) != counts.end()) {
    if (pairs != nullptr) rows = pairs->counts;
    peel_singletons(incidence, counts, [&](const Vector<Level>& row) {
      ++singletons;
      if (pairs == nullptr) return;
      const auto first = pairs->levels.begin() + pairs->starts[row[pairs->major]];
      --rows[std::find(first, pairs->levels.end(), row[pairs->minor]) - pairs->levels.begin()];
    });
  }
  if (pairs == nullptr) return;
  const std::vector<Level> roots =
      incidence.components(*pairs, singletons > 0 ? rows : pairs->counts);
  components = 0;
  for (Index level = 0; level < incidence.starts[2]; ++level) {
    components += counts[level] > 0 && roots[level] == level ? 1 : 0;
  }
}

}  // namespace gramfit
