#include "gramfit/tiles/survey.h"

#include <array>
#include <numbers>

namespace gramfit {
namespace {

/// Surveys read values divided by 2⁹, so that a tile's sum of their differences cannot overflow.
constexpr int kHeadroom = 9;

/// The weighted mean, mean absolute deviation and range of one variable.
struct Extent {
  double mean = 0;
  double deviation = 0;
  double least = kInfinity;
  double most = -kInfinity;

  /// Takes in `other`, which holds `share` of the joint weight.
  void merge(const Extent& other, double share) {
    mean = share == 1 ? other.mean : mean + share * (other.mean - mean);
    deviation += share * (other.deviation - deviation);
    least = std::min(least, other.least);
    most = std::max(most, other.most);
  }

  /// The shift gets only the bits that matter. Short values, such as counts and dummies, then stay
  /// short, and their sums are exact.
  [[nodiscard]] Basis::Axis axis(int bits) const {
    if (!std::isfinite(mean) || !std::isfinite(most - least)) return {};
    double shift = mean;
    const int grid = normalising_exponent(deviation) + bits;
    if (deviation > 0 && std::abs(scaled(mean, grid)) < 0x1p53) {
      shift = scaled(std::nearbyint(scaled(mean, grid)), -grid);
    }
    const double reach = std::max(most - shift, shift - least);
    const double size = scaled(reach > 0 ? reach : std::abs(shift), kHeadroom);
    return {.shift = scaled(shift, kHeadroom), .exponent = normalising_exponent(size)};
  }
};

struct Extents {
  std::vector<Extent> variables;
  double root_weight = 0;  // √Σw
};

/// Turns the root weights in column 0 into shares of the tile's weight. Returns √Σw.
double share_weights(Tile<double>& tile) {
  tile.ones = -1;
  auto shares = tile.values(0);
  const double largest = shares.maxCoeff();
  if (!(largest > 0)) return 0;
  shares = (shares * (1 / largest)).square();
  const double sum = shares.sum();
  shares *= 1 / sum;
  return largest * std::sqrt(sum);
}

void measure(Tile<double>& tile, bool weighted, Extents& extents) {
  Index heaviest = 0;
  if (weighted) tile.values(0).maxCoeff(&heaviest);
  Eigen::Array<bool, Eigen::Dynamic, 1, 0, kTileRows> dropped;
  if (weighted) dropped = tile.values(0) == 0;
  extents.root_weight = share_weights(tile);
  const auto shares = tile.values(0);
  for (Index v = 0; v < std::ssize(extents.variables); ++v) {
    auto x = tile.values(1 + v);
    const double anchor = x[heaviest];  // makes the mean of a constant exact
    if (weighted) x = dropped.select(anchor, x);
    const double mean = anchor + (shares * (x - anchor)).sum();
    extents.variables[v] = {mean, (shares * (x - mean).abs()).sum(), x.minCoeff(), x.maxCoeff()};
  }
}

/// The variables alone, as stored but for a factor 2^exponent.
Basis plain_basis(const std::shared_ptr<const Terms>& terms, const Table& table, int exponent) {
  const auto linear = terms && terms->linear()
                          ? terms
                          : std::make_shared<const Terms>(
                                std::vector<Index>(total_width(table.features), -1), 1, false);
  return {linear, std::vector<Basis::Axis>(table.variables(), {.exponent = exponent})};
}

/// Reads every tile, and runs visit(tile, its rows, tasks) on it.
template <class Visit>
void read_all(const Design& design, Rows rows, const Workers& workers, Visit visit) {
  constexpr Index kTaskRows = 16 * kTileRows;
  const auto cycles = static_cast<double>(rows.count * design.columns());
  share(workers.for_cycles(cycles), ceil_divide(rows.count, kTaskRows), [&](Tasks& tasks) {
    Tile<double> tile(std::min(rows.count, kTileRows), design.columns());
    while (tasks.next()) {
      const Rows block = rows.slice(tasks.index() * kTaskRows, kTaskRows);
      visit(tasks, [&](auto action) {
        for (Index start = 0; start < block.count; start += kTileRows) {
          design.read(block.slice(start, kTileRows), tile);
          action(tile, block.slice(start, kTileRows));
        }
      });
    }
  });
}

void merge(Extents& total, const Extents& part) {
  if (part.root_weight == 0) return;
  total.root_weight = std::hypot(total.root_weight, part.root_weight);
  const double share = square(part.root_weight / total.root_weight);
  for (std::size_t v = 0; v < total.variables.size(); ++v) {
    total.variables[v].merge(part.variables[v], share);
  }
}

Basis basis_of(const Extents& extents, const Table& table, std::shared_ptr<const Terms> terms) {
  Basis basis{.terms = std::move(terms)};
  const int bits = std::max(2, static_cast<int>(std::bit_width(extents.variables.size())) / 2 + 1);
  basis.axes.reserve(extents.variables.size());
  for (const Extent& extent : extents.variables) {
    basis.axes.push_back(extents.root_weight > 0 ? extent.axis(bits) : Basis::Axis{});
  }
  if (table.weights) basis.weight_exponent = normalising_exponent(extents.root_weight);
  return basis;
}

double weight_at(const Table& table, Index row) {
  double weight = 1;
  if (table.weights) table.weights->read({row, 1}, Destination::plain(&weight));
  return weight;
}

/// Whether the tile holds only finite values: 0·x is NaN for any other.
bool all_finite(Tile<double>& tile) {
  return (tile.high.topRows(tile.padded).array() * 0).sum() == 0;
}

}  // namespace

Rows spread_sample(Rows rows, std::span<Index> picks) {
  const Index count = std::ssize(picks);
  if (rows.count <= count) return rows;
  const double step = static_cast<double>(rows.count) / static_cast<double>(count);
  double jitter = 0;
  for (Index k = 0; k < count; ++k) {
    const auto start = static_cast<Index>(static_cast<double>(k) * step);
    picks[k] = rows[start + static_cast<Index>(jitter * (step - 1))];
    jitter += std::numbers::phi - 1;
    jitter -= jitter >= 1 ? 1 : 0;
  }
  return {0, count, picks.data()};
}

Basis survey(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
             const Workers& workers) {
  const Basis plain = plain_basis(terms, table, -kHeadroom);
  const Extents empty{std::vector<Extent>(table.variables())};
  Extents total = empty;
  read_all(Design(table, plain), rows, workers, [&](Tasks& tasks, auto each_tile) {
    Extents block = empty;
    Extents part = empty;
    each_tile([&](Tile<double>& tile, Rows) {
      measure(tile, table.weighted(), part);
      merge(block, part);
    });
    tasks.in_order([&] { merge(total, block); });
  });
  return basis_of(total, table, terms);
}

Basis pilot_survey(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms) {
  // The squared errors of all the shifts add up in the conditioning, so more of them need more
  // rows.
  if (const Index many = std::min(terms->features(), rows.count / 4); many > 64) {
    std::vector<Index> picks(many);
    return survey(table, spread_sample(rows, picks), terms, {});
  }
  std::array<Index, 64> picks;  // NOLINT(*-member-init): filled next
  const Rows sample = spread_sample(rows, std::span(picks).first(rows.count < 4096 ? 16 : 64));
  const Basis plain = plain_basis(terms, table, -kHeadroom);
  Tile<double> tile(sample.count, plain.columns());
  Design(table, plain).read(sample, tile);
  Extents extents{std::vector<Extent>(table.variables())};
  measure(tile, table.weighted(), extents);
  return basis_of(extents, table, terms);
}

void check_values(const Table& table, Rows rows, const Workers& workers) {
  const Basis plain = plain_basis(nullptr, table, 0);
  read_all(Design(table, plain), rows, workers, [&](Tasks& tasks, auto each_tile) {
    std::optional<BadValue> first;
    each_tile([&](Tile<double>& tile, Rows part) {
      if (first || all_finite(tile)) return;
      for (Index i = 0; i < part.count && !first; ++i) {
        if (!std::isfinite(tile.high(i, 0))) {
          first.emplace(part[i], table.variables(), weight_at(table, part[i]));
        }
        for (Index j = 1; j < tile.columns() && tile.high(i, 0) != 0 && !first; ++j) {
          if (!std::isfinite(tile.high(i, j))) first.emplace(part[i], j - 1, tile.high(i, j));
        }
      }
    });
    tasks.in_order([&] {
      if (first) throw BadValue(*first);
    });
  });
}

void mark_missing(const Table& table, bool* keep, const Workers& workers) {
  const Basis plain = plain_basis(nullptr, table, 0);
  read_all(Design(table, plain), table.all(), workers, [&](Tasks&, auto each_tile) {
    each_tile([&](Tile<double>& tile, Rows part) {
      if (all_finite(tile)) return;
      for (Index j = 0; j < tile.columns(); ++j) {
        for (Index i = 0; i < part.count; ++i) {
          // The root of a negative weight is NaN too, but that is an error and not a gap.
          if (std::isnan(tile.high(i, j)) && (j > 0 || std::isnan(weight_at(table, part[i])))) {
            keep[part[i]] = false;
          }
        }
      }
    });
  });
}

}  // namespace gramfit
