#include "gramfit/gram/level_sums.h"

namespace gramfit {
namespace {

MatrixXd large_zeros(Index rows, Index columns) {
  MatrixXd matrix = large_matrix<double>(rows, columns);
  matrix.setZero();
  return matrix;
}

void transpose_rows(const MatrixXd& tile, Index rows, double* out, Index stride) {
  const Index last = tile.cols() - 1;  // stands in for the padding, which nothing reads
  for (Index q = 0; q < stride; q += 4) {
    const auto column = [&](Index k) { return tile.col(std::min(q + k, last)).data(); };
    const std::array<const double*, 4> columns{column(0), column(1), column(2), column(3)};
    for (Index i = 0; i < rows; ++i) {
      store(out + i * stride + q, make_vec<Quad>([&](Index k) { return columns[k][i]; }));
    }
  }
}

}  // namespace

LevelMatrix::LevelMatrix(Index columns, Index levels, bool twofold)
    : high(large_zeros(level_stride(columns), levels)),
      low(large_zeros(high.rows(), twofold ? levels : 0)) {}

void LevelMatrix::add(const LevelMatrix& other) {
  if (low.size() == 0) {
    high += other.high;
    return;
  }
  for (Index i = 0; i < high.size(); ++i) {
    const Dd sum = Dd(high(i), low(i)) + Dd(other.high(i), other.low.size() > 0 ? other.low(i) : 0);
    high(i) = sum.high;
    low(i) = sum.low;
  }
}

template <class Scalar>
void LevelMatrix::set_rows(Index first, const Tile<Scalar>& tile) {
  transpose_rows(tile.high, tile.rows, &high(0, first), high.rows());
  if constexpr (kIsDd<Scalar>) transpose_rows(tile.low, tile.rows, &low(0, first), low.rows());
}

Index slab_rows(Index columns) {
  constexpr Index kSlabNumbers = 1 << 18;  // 2 MB stay in the last cache
  constexpr Index kLeastTiles = 16;        // for the threads to share
  return round_up(std::max(kSlabNumbers / level_stride(columns), kLeastTiles * kTileRows),
                  kTileRows);
}

template <class Scalar>
Products sum_by_slabs(Index rows, Index step, Index terms, Index columns,
                      const std::function<Filler<Scalar>()>& make_filler,
                      const std::function<void(Index, Index, const LevelMatrix&)>& scatter,
                      const Workers& workers) {
  LevelMatrix slab(columns, std::min(rows, step), kIsDd<Scalar>);
  Products total(terms, columns);
  ArrayXd variances = ArrayXd::Zero(columns);  // of each column's sum of squares
  for (Index first = 0; first < rows; first += step) {
    const Index count = std::min(step, rows - first);
    const auto make_copier = [&]() -> Filler<Scalar> {
      return [&, fill = make_filler()](Index start, Tile<Scalar>& tile) {
        fill(first + start, tile);
        slab.set_rows(start, tile);
      };
    };
    const Products part = sum_products<Scalar>(count, terms, columns, make_copier, workers);
    total.sums.add(part.sums);
    total.count(part);
    variances += part.sums.noise.array().square().square();
    scatter(first, count, slab);
  }
  total.sums.noise = variances.sqrt().sqrt().matrix() + kLeastNoise<Dd> * total.sums.norms();
  return total;
}

template Products sum_by_slabs(Index, Index, Index, Index, const std::function<Filler<double>()>&,
                               const std::function<void(Index, Index, const LevelMatrix&)>&,
                               const Workers&);
template Products sum_by_slabs(Index, Index, Index, Index, const std::function<Filler<Dd>()>&,
                               const std::function<void(Index, Index, const LevelMatrix&)>&,
                               const Workers&);

}  // namespace gramfit
