#include "gramfit/gram/exact_sums.h"

#include <numeric>

namespace gramfit {
namespace {

constexpr double kBase = 1U << Digits::kBits;

/// Columns whose places are multiplied in one matrix product.
constexpr Index kPanelColumns = 48;

/// Rounds numbers below 2⁵¹ to whole ones.
auto nearest_whole(const auto& values) { return (values + 0x1.8p52) - 0x1.8p52; }

/// The places of neighbouring columns, side by side.
struct PlacePanel {
  MatrixXd places;
  std::vector<Index> starts{0};

  PlacePanel() = default;
  explicit PlacePanel(std::span<const Digits> columns) {
    for (const Digits& column : columns) starts.push_back(starts.back() + column.places.cols());
    places.resize(columns.front().places.rows(), starts.back());
    for (Index j = 0; j < std::ssize(columns); ++j) {
      places.middleCols(starts[j], width(j)) = columns[j].places;
    }
  }

  [[nodiscard]] Index width(Index j) const { return starts[j + 1] - starts[j]; }
};

/// sum += Σ products(s, t)·2^(exponent − kBits·(s + t))
void add_place_products(const Eigen::Ref<const MatrixXd>& products, int exponent, Big& sum) {
  constexpr Index kTogether = 4;  // sums of up to 57 bits, 22 apart, within 127
  if (products.size() == 0) return;
  std::array<std::int64_t, 2 * Digits::kMostPlaces + kTogether> diagonals{};
  for (Index t = 0; t < products.cols(); ++t) {
    for (Index s = 0; s < products.rows(); ++s) {
      diagonals[s + t] += static_cast<std::int64_t>(products(s, t));
    }
  }
  for (Index first = 0; first < products.rows() + products.cols() - 1; first += kTogether) {
    Int128 value = 0;
    for (Index d = 0; d < kTogether; ++d)
      value = value * (1 << Digits::kBits) + diagonals[first + d];
    sum += Big::from_integer(value, exponent - Digits::kBits * (first + kTogether - 1));
  }
}

/// Adds to the upper triangle.
void add_slab(std::span<const Digits> columns, Sums<Big>& total, const Workers& workers) {
  const Index count = ceil_divide(std::ssize(columns), kPanelColumns);
  std::vector<PlacePanel> panels(count);
  for_each_task(workers, count, [&](Index p) {
    const auto rest = columns.subspan(p * kPanelColumns);
    panels[p] = PlacePanel(rest.first(std::min(kPanelColumns, std::ssize(rest))));
  });
  const Index terms = total.terms();
  for_each_task(workers, ceil_divide(terms, kPanelColumns) * count, [&](Index task) {
    const Index left = task / count * kPanelColumns;
    const Index right = task % count * kPanelColumns;
    if (left > right) return;
    const PlacePanel& a = panels[task / count];
    const PlacePanel& b = panels[task % count];
    const MatrixXd products = a.places.transpose() * b.places;
    for (Index j = 0; j + 1 < std::ssize(b.starts); ++j) {
      for (Index i = 0; i < kPanelColumns && left + i < std::min(right + j + 1, terms); ++i) {
        add_place_products(products.block(a.starts[i], b.starts[j], a.width(i), b.width(j)),
                           columns[left + i].exponent + columns[right + j].exponent,
                           total.products(left + i, right + j));
      }
    }
  });
  for (Index k = 0; k < total.targets(); ++k) {
    const Digits& y = columns[terms + k];
    add_place_products(y.places.matrix().transpose().lazyProduct(y.places.matrix()), 2 * y.exponent,
                       total.squares[k]);
  }
}

}  // namespace

Digits::Digits(Eigen::ArrayXXd parts) : places(parts.rows(), 0) {
  const double largest = parts.abs().maxCoeff();
  if (largest == 0) return;
  exponent = std::ilogb(largest) + 2 - kBits;
  parts = parts * scaled(1.0, -exponent / 2) * scaled(1.0, exponent / 2 - exponent);
  places.setZero(parts.rows(), kMostPlaces);
  Index count = 0;
  for (; count < kMostPlaces && parts.abs().maxCoeff() > 0; ++count) {
    for (auto part : parts.colwise()) {
      places.col(count) += nearest_whole(part);
      part = (part - nearest_whole(part)) * kBase;
    }
  }
  places.conservativeResize(Eigen::NoChange, count);
  if (parts.cols() > 1) carry();
}

Digits operator*(const Digits& a, const Digits& b) {
  Digits product;
  product.exponent = a.exponent + b.exponent;
  product.places.setZero(a.places.rows(), a.places.cols() + b.places.cols());
  for (Index s = 0; s < a.places.cols(); ++s) {
    for (Index t = 0; t < b.places.cols(); ++t) {
      product.places.col(s + t) += a.places.col(s) * b.places.col(t);
    }
  }
  product.carry();
  return product;
}

void Digits::carry() {
  constexpr Index kSpare = 2;  // leading places, which take the carry out of a product
  Eigen::ArrayXXd all(places.rows(), kSpare + places.cols());
  ArrayXd carried = ArrayXd::Zero(places.rows());
  for (Index s = all.cols() - 1; s >= 0; --s) {
    all.col(s) = carried;
    if (s >= kSpare) all.col(s) += places.col(s - kSpare);
    carried = nearest_whole(all.col(s) * (1 / kBase));
    all.col(s) -= carried * kBase;
  }
  const auto empty = [&](Index s) { return all.col(s).abs().maxCoeff() == 0; };
  Index first = 0;
  while (first < all.cols() && empty(first)) ++first;
  Index end = std::min(all.cols(), first + kMostPlaces);
  while (end > first && empty(end - 1)) --end;
  places = all.middleCols(first, end - first);
  exponent += kBits * (kSpare - first);
}

Sums<Big> exact_sums(Index rows, Index terms, Index columns, const Slab& slab,
                     const Workers& workers) {
  // With few columns there are too few panels to share, and each thread takes slabs of its own.
  constexpr Index kTaskRows = 8 * Digits::kMostRows;
  const Index task_rows = terms <= 2 * kPanelColumns ? kTaskRows : rows;
  const auto cycles = static_cast<double>((rows + 512) * columns * (64 + terms)) / 4;
  const auto zeros = [&] {
    return Sums<Big>{Matrix<Big>(terms, columns), Vector<Big>(columns - terms), {}};
  };
  const auto sum_block = [&](Index first, const Workers& within) {
    Sums<Big> block = zeros();
    for (const Index end = std::min(first + task_rows, rows); first < end;
         first += Digits::kMostRows) {
      within.poll();
      add_slab(slab(first, std::min(Digits::kMostRows, end - first), within), block, within);
    }
    return block;
  };
  Sums<Big> total;
  if (rows <= task_rows) {
    total = sum_block(0, workers.for_cycles(cycles));
  } else {
    total = zeros();
    share(workers, ceil_divide(rows, task_rows), [&](Tasks& tasks) {
      while (tasks.next()) {
        const Sums<Big> block = sum_block(tasks.index() * task_rows, tasks.own_thread());
        tasks.in_order([&] { total.add(block); });
      }
    });
  }
  total.mirror();
  total.noise = kLeastNoise<Big> * total.norms();
  return total;
}

Sums<Big> exact_sums(const Design& design, Rows rows, const std::vector<Index>& used,
                     const Workers& workers) {
  const Terms& terms = *design.basis().terms;
  std::vector<Index> wanted = used;
  for (Index j = terms.size(); j < design.columns(); ++j) wanted.push_back(j);
  const auto is_product = [&](Index j) { return j > terms.features() && j < terms.size(); };
  const auto place = [&](Index t) { return std::ranges::lower_bound(used, t) - used.begin(); };
  const auto slab = [&](Index first, Index count, const Workers& within) {
    Tile<Dd> tile(count, design.columns());
    design.read(rows.slice(first, count), tile);
    const auto roots = tile.values(0);
    std::vector<Digits> columns(wanted.size());
    columns[0] = Digits(roots);
    for_each_task(within, std::ssize(wanted), [&](Index c) {
      const Index j = wanted[c];
      if (j == 0 || is_product(j)) return;
      const auto low = tile.low.col(j).head(count).array();
      Eigen::ArrayXXd parts(count, (low != 0).any() ? 2 : 1);
      parts.col(0) = (roots != 0).select(tile.values(j), 0.0);
      if (parts.cols() > 1) parts.col(1) = (roots != 0).select(low, 0.0);
      columns[c] = Digits(std::move(parts));
    });
    for (Index c = place(terms.features() + 1); c < std::ssize(used); ++c) {
      const Terms::Term& term = terms[used[c]];
      columns[c] = columns[place(term.parent)] * columns[place(1 + term.feature)];
    }
    if (design.weighted()) {
      for_each_task(within, std::ssize(columns) - 1,
                    [&](Index j) { columns[1 + j] = columns[1 + j] * columns[0]; });
    }
    return columns;
  };
  return exact_sums(rows.count, std::ssize(used), std::ssize(wanted), slab, workers);
}

Sums<Big> exact_sums(const Design& design, Rows rows, const Workers& workers) {
  std::vector<Index> all(design.basis().terms->size());
  std::iota(all.begin(), all.end(), 0);
  return exact_sums(design, rows, all, workers);
}

}  // namespace gramfit
