#include "gramfit/iterate/batch.h"

#include "gramfit/solve/solution.h"

namespace gramfit {
namespace {

/// out = map·[x; −I]
void apply_affine(const Sparse<double>& map, const Working<double>& x, MatrixXd& out) {
  out = -map.rightCols(x.cols());
  out.noalias() += map.leftCols(x.rows()) * x;
}

}  // namespace

BatchGradient::BatchGradient(const Coordinates<Dd>& coordinates)
    : to_penalty_(coordinates.penalty_rows().cast<double>()),
      tile_(kTileRows, coordinates.basis().columns()) {
  const Sparse<Dd> identity = coordinates.basis().from<Dd>(coordinates.basis());
  to_basis_ = coordinates.to_basis.value_or(identity).cast<double>().topRows(coordinates.terms());
}

void BatchGradient::add(const Tile<double>& tile, Index start, MatrixXd& sums) {
  const auto a = tile.high.topLeftCorner(tile.padded, c_.rows());
  const auto y = tile.high.topRightCorner(tile.padded, c_.cols());
  Eigen::Matrix<double, Eigen::Dynamic, 1, 0, kTileRows> r;
  for (Index k = 0; k < y.cols(); ++k) {
    r = -y.col(k);
    r.noalias() += a * c_.col(k);
    sums.col(k).head(a.cols()).noalias() += a.transpose() * r;
    sums(a.cols(), k) += r.squaredNorm();
  }
  if (kept_.size() == 0) return;
  kept_.middleRows(start, tile.rows) << a.col(0).head(tile.rows), y.topRows(tile.rows);
}

void BatchGradient::evaluate(const Working<double>& x, const Batch& batch, bool scored,
                             const Workers& workers) {
  apply_affine(to_basis_, x, c_);
  sums_.setZero(c_.rows() + 1, c_.cols());
  kept_.resize(scored ? batch.rows.count : 0, 1 + c_.cols());
  const auto add_rows = [&](Index first, Index count, Tile<double>& tile, MatrixXd& sums) {
    for (Index i = first; i < std::min(first + count, batch.rows.count); i += kTileRows) {
      if (batch.tiles.empty()) batch.design->fill(batch.rows.slice(i, kTileRows), tile);
      add(batch.tiles.empty() ? tile : batch.tiles[i / kTileRows], i, sums);
    }
  };
  if (const Index values = batch.rows.count * tile_.columns(); values <= kSmallBatchValues) {
    add_rows(0, batch.rows.count, tile_, sums_);
  } else {
    constexpr Index kTaskValues = kSmallBatchValues / 4;  // so that threads finish close together
    const Index task_rows = round_up(ceil_divide(kTaskValues, tile_.columns()), kTileRows);
    const Index count = ceil_divide(batch.rows.count, task_rows);
    Reduction<MatrixXd> total(count);
    share(workers.for_cycles(kCyclesPerValue * values), count, [&](Tasks& tasks) {
      Tile<double> tile(std::min(batch.rows.count, kTileRows), tile_.columns());
      while (tasks.next()) {
        MatrixXd part = sums_;
        add_rows(tasks.index() * task_rows, task_rows, tile, part);
        total.add(tasks.index(), std::move(part), [](auto& left, auto& right) { left += right; });
      }
    });
    sums_ = total.take();
  }
  complete(sums_.topRows(c_.rows()), x, batch.fraction);
}

void BatchGradient::complete(const Eigen::Ref<const MatrixXd>& first, const Working<double>& x,
                             double fraction) {
  g.noalias() = to_basis_.leftCols(x.rows()).transpose() * first;
  if (to_penalty_.nonZeros() == 0) return;
  apply_affine(to_penalty_, x, penalty_);
  g.noalias() += to_penalty_.leftCols(x.rows()).transpose() * (penalty_ *= fraction);
}

ArrayXd BatchGradient::penalties(double fraction) const {
  if (to_penalty_.nonZeros() == 0) return ArrayXd::Zero(c_.cols());
  return penalty_.colwise().squaredNorm() / fraction;  // which penalty_ holds as a factor
}

double BatchGradient::score() const {
  const auto roots = kept_.col(0);
  const double weight = roots.squaredNorm();
  MatrixXd y = kept_.rightCols(c_.cols());
  // The second centring corrects the first, so that nothing is left of a constant.
  for (int pass = 0; pass < 2 && weight > 0; ++pass) y -= roots * (roots.transpose() * y / weight);
  return mean_score(loss().sqrt(), y.colwise().norm());
}

RowSquares::RowSquares(const Design& design, Rows rows) {
  const Index terms = design.basis().terms->size();
  Tile<double> tile(kTileRows, design.columns());
  for (Index start = 0; start < rows.count; start += kTileRows) {
    design.fill(rows.slice(start, kTileRows), tile);
    const VectorXd lengths = tile.high.topLeftCorner(tile.rows, terms).rowwise().squaredNorm();
    trace += lengths.sum();
    longest = std::max(longest, lengths.maxCoeff());
    targets += tile.high.topRightCorner(tile.rows, tile.columns() - terms).squaredNorm();
  }
}

}  // namespace gramfit
