#include "gramfit/tiles/centring.h"

#include <array>
#include <numbers>

#include "gramfit/tiles/scan.h"
#include "gramfit/tiles/split.h"

namespace gramfit {
namespace {

/// Values are read divided by 2⁹, so that a tile's sum of their differences cannot overflow.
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

using Centring = Basis (*)(const Table&, Rows, const std::shared_ptr<const Terms>&, const Workers&);

/// The dense block is centred. A sparse matrix is only scaled, by each column's largest value.
Basis basis_in_blocks(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                      Centring centre, const Workers& workers) {
  SplitTable split(table);
  const Basis dense =
      centre(split.dense, rows, Terms::linear(total_width(split.dense.features)), workers);
  Basis basis{terms, std::vector<Basis::Axis>(table.variables()), dense.weight_exponent};
  for (Index v = 0; v < dense.variables(); ++v) basis.axes[split.variables[v]] = dense.axes[v];
  split.forget_dummies();
  std::vector<double> largest(terms->features());
  each_nonzero(split, rows, false, [&](Index, Index feature, double value) {
    largest[feature] = std::max(largest[feature], std::abs(value));
  });
  for (Index f = 0; f < terms->features(); ++f) {
    if (largest[f] > 0) basis.axes[f].exponent = normalising_exponent(largest[f]);
  }
  return basis;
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

Basis centred_basis(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                    const Workers& workers) {
  if (has_sparse_block(table)) return basis_in_blocks(table, rows, terms, centred_basis, workers);
  const Extents empty{std::vector<Extent>(table.variables())};
  if (rows.count == 0) return basis_of(empty, table, terms);
  Reduction<Extents> total(scan_blocks(table, rows).count());
  scan(table, rows, -kHeadroom, workers, [&](Tasks& tasks, auto each_tile) {
    Extents block = empty;
    Extents part = empty;
    each_tile([&](Tile<double>& tile, Rows) {
      measure(tile, table.weighted(), part);
      merge(block, part);
    });
    total.add(tasks.index(), std::move(block), merge);
  });
  return basis_of(total.take(), table, terms);
}

Basis sampled_basis(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                    const Workers& workers) {
  if (has_sparse_block(table)) return basis_in_blocks(table, rows, terms, sampled_basis, workers);
  // The squared errors of all the shifts add up in the conditioning, so more of them need more
  // rows. Few rows leave few digits at stake, and little time for the sample.
  constexpr Index kSample = 64;
  constexpr Index kFewRows = kSample * kSample;
  if (const Index many = std::min(terms->features(), rows.count / 4); many > kSample) {
    std::vector<Index> picks(many);
    return centred_basis(table, spread_sample(rows, picks), terms, workers);
  }
  std::array<Index, kSample> picks;  // NOLINT(*-member-init): filled next
  const Rows sample =
      spread_sample(rows, std::span(picks).first(rows.count < kFewRows ? kSample / 4 : kSample));
  const Basis plain =
      terms->linear() ? Basis{terms, {static_cast<std::size_t>(table.variables()), {0, -kHeadroom}}}
                      : plain_basis(table, -kHeadroom);
  Tile<double> tile(sample.count, plain.columns());
  Design(table, plain).read(sample, tile);
  Extents extents{std::vector<Extent>(table.variables())};
  measure(tile, table.weighted(), extents);
  return basis_of(extents, table, terms);
}

}  // namespace gramfit
