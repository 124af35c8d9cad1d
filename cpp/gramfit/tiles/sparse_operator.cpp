#include "gramfit/tiles/sparse_operator.h"

#include <bit>

namespace gramfit {
namespace {

template <class Scalar>
Scalar column_product(Tile<Scalar>& a, Index i, Tile<Scalar>& b, Index j) {
  const auto left = a.column(i);
  const auto right = b.column(j);
  Pack<Scalar> sum{Vec{}};
  for (Index k = 0; k < a.padded; k += kLanes) sum = multiply_add(left[k], right[k], sum);
  return sum_lanes(sum);
}

}  // namespace

SparseOperator::SparseOperator(const Table& table, Rows rows, const Basis& basis)
    : design_(table, basis), rows_(rows), scales_(basis.terms->size()) {
  for (Index t = 1; t < scales_.size(); ++t) scales_[t] = scaled(1.0, basis.axes[t - 1].exponent);
  for (const Index t : design_.columns()) {
    if (t < scales_.size()) scales_[t] = 1;
  }
}

double SparseOperator::cycles() const {
  constexpr double kPerNonZero = 4;
  const auto dense = static_cast<double>(design_.columns().size());
  return static_cast<double>(rows_.count) * (kPerNonZero * design_.split().per_row + dense) +
         kPerNonZero * static_cast<double>(scales_.size());
}

/// The number of parts depends on the data alone, and is so small that adding them up is cheap.
template <class Scalar, class Add>
Vector<Scalar> SparseOperator::sweep(Index size, const Workers& workers, Add add) const {
  constexpr double kMostParts = 32;
  constexpr double kLeastPartCycles = 1e5;
  const double worth = cycles() / std::max(32 * static_cast<double>(size), kLeastPartCycles);
  const auto parts = static_cast<Index>(
      std::bit_floor(static_cast<std::size_t>(std::clamp(worth, 1.0, kMostParts))));
  const Index part_rows = round_up(ceil_divide(rows_.count, parts), kTileRows);
  Reduction<Vector<Scalar>> total(parts);
  share(workers, parts, [&](Tasks& tasks) {
    Tile<Scalar> tile(kTileRows, design_.dense().columns());
    NonZeros nonzeros(design_.split());
    while (tasks.next()) {
      Vector<Scalar> sums = Vector<Scalar>::Zero(size);
      const Rows block = rows_.slice(tasks.index() * part_rows, part_rows);
      for (Index start = 0; start < block.count; start += kTileRows) {
        design_.dense().fill(block.slice(start, kTileRows), tile);
        nonzeros.load(block.slice(start, kTileRows));
        add(tile, nonzeros, sums.data());
      }
      total.add(tasks.index(), std::move(sums), [](auto& a, const auto& b) { a += b; });
    }
  });
  workers.poll();
  return total.take();
}

template <class Scalar>
Vector<Scalar> SparseOperator::pull(const Vector<Scalar>& x, Index target,
                                    const Workers& workers) const {
  const Index terms = x.size();
  const std::vector<Index>& columns = design_.columns();
  const Index dense = design_.dense().basis().terms->size();
  const Vector<Scalar> stored = x.cwiseProduct(scales_.cast<Scalar>());  // for unscaled values
  const auto add = [&](Tile<Scalar>& tile, const NonZeros& nonzeros, Scalar* sums) {
    const Index spare = dense + std::max<Index>(target, 0);  // the residuals take its place
    const auto residuals = tile.column(spare);
    for (Index i = 0; i < tile.padded; i += kLanes) {
      Pack<Scalar> r = target < 0 ? Pack<Scalar>{Vec{}} : residuals[i];
      for (Index c = 0; c < dense; ++c)
        r = multiply_add(tile.column(c)[i], broadcast(-x[columns[c]]), r);
      residuals.set(i, r);
    }
    nonzeros.with_each([&](auto each) {
      const Scalar* factors = stored.data() + 1;
      Scalar* out = sums + 1;
      for (Index i = 0; i < tile.rows; ++i) {
        const Scalar root = tile.high(i, 0);
        if (is_zero(root)) continue;
        Scalar fitted = 0.0;
        each(i, true, [&](Index f, double value) {
          fitted = multiply_add(factors[f], Scalar(value), fitted);
        });
        const Scalar residual = tile.at(i, spare) - fitted * root;
        tile.set(i, spare, residual);
        each(i, false, [out, weighed = residual * root](Index f, double value) {
          out[f] = multiply_add(weighed, Scalar(value), out[f]);
        });
      }
    });
    for (Index c = 0; c < dense; ++c) sums[columns[c]] += column_product(tile, c, tile, spare);
    sums[terms] += column_product(tile, spare, tile, spare);
  };
  Vector<Scalar> sums = sweep<Scalar>(terms + 1, workers, add);
  sums.head(terms) = sums.head(terms).cwiseProduct(scales_.cast<Scalar>());
  return sums;
}

template VectorXd SparseOperator::pull(const VectorXd&, Index, const Workers&) const;
template Vector<Dd> SparseOperator::pull(const Vector<Dd>&, Index, const Workers&) const;

template <class Scalar>
Matrix<Dd> SparseOperator::moments_in(const Workers& workers) const {
  const std::vector<Index>& columns = design_.columns();
  const Index size = columns.back() + 1;
  const auto add = [&](Tile<Scalar>& tile, const NonZeros& nonzeros, Scalar* sums) {
    nonzeros.with_each([&, scales = scales_.data() + 1](auto each) {
      for (Index i = 0; i < tile.rows; ++i) {
        const Scalar root = tile.high(i, 0);
        if (is_zero(root)) continue;
        each(i, true, [&](Index f, double value) {
          const Scalar weighed = Scalar(value * scales[f]) * root;
          Scalar* pair = sums + 2 * (1 + f);
          pair[0] = multiply_add(weighed, root, pair[0]);
          pair[1] = multiply_add(weighed, weighed, pair[1]);
        });
      }
    });
    for (Index c = 0; c < tile.columns(); ++c) {
      sums[2 * columns[c]] +=
          c > 0 ? column_product(tile, c, tile, 0) : static_cast<double>(tile.live);
      sums[2 * columns[c] + 1] += column_product(tile, c, tile, c);
    }
  };
  return sweep<Scalar>(2 * size, workers, add).reshaped(2, size).transpose().template cast<Dd>();
}

Matrix<Dd> SparseOperator::moments(const Workers& workers) const {
  constexpr double kMostExplained = 0.99;  // of a sum of squares by the mean, for float64 to serve
  Matrix<Dd> sums = moments_in<double>(workers);
  for (Index j = 1; j < sums.rows(); ++j) {
    if (square(sums(j, 0).high) > kMostExplained * sums(j, 1).high * sums(0, 1).high) {
      return moments_in<Dd>(workers);
    }
  }
  return sums;
}

}  // namespace gramfit
