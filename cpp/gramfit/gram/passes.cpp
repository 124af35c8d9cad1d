#include "gramfit/gram/passes.h"

#include <numbers>
#include <stdexcept>
#include <utility>

#include "gramfit/gram/accumulate.h"
#include "gramfit/gram/block_sums.h"
#include "gramfit/gram/cholesky.h"
#include "gramfit/gram/exact_sums.h"
#include "gramfit/gram/repetition.h"
#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/projection.h"
#include "gramfit/tiles/scan.h"

namespace gramfit {
namespace {

/// Up to this many rows × columns², double-double costs no more than the call itself.
constexpr Index kSmallProblem = 4096;

/// A variable whose mean is this many standard deviations from its shift loses two digits by that.
constexpr double kFarOff = 8;

/// Residuals are always formed in double-double, since their purpose is cancellation.
template <class Scalar>
void sum_in(const Design& design, const BlockDesign* blocks, Rows rows, const Workers& workers,
            Gram& gram) {
  const Index terms = gram.basis.terms->size();
  std::optional<TileProduct<Dd>> residuals;
  if (gram.baseline.size() > 0) {
    residuals.emplace(gram.baseline, residuals_after(0, gram.baseline.cols()));
  }
  const auto fill = [&](Index start, auto& tile, Tile<Scalar>& summed) {
    design.fill(rows.slice(start, kTileRows), tile);
    design.locate(rows.slice(start + kTileRows, kTileRows), summed.lookahead);
  };
  const auto make_filler = [&]() -> Filler<Scalar> {
    if (!residuals) return [&](Index start, Tile<Scalar>& tile) { fill(start, tile, tile); };
    return [&, own = Tile<Dd>(std::min(rows.count, kTileRows), design.columns())](
               Index start, Tile<Scalar>& tile) mutable {
      fill(start, own, tile);
      residuals->apply(own, tile, terms);
      tile.high.leftCols(terms) = own.high.leftCols(terms);
      if constexpr (kIsDd<Scalar>) tile.low.leftCols(terms) = own.low.leftCols(terms);
    };
  };
  Products products =
      blocks != nullptr ? sum_blocks<Scalar>(*blocks, terms, rows, std::cref(make_filler), workers)
                        : sum_products<Scalar>(rows.count, terms, design.columns(),
                                               std::cref(make_filler), workers);
  gram.sums = std::move(products.sums);
  gram.rows = products.live;
  const double log_scale = gram.basis.weight_exponent * std::numbers::ln2;
  gram.log_weights = 2 * (products.log_roots - static_cast<double>(gram.rows) * log_scale);
}

/// Whether every variable is near enough to centred, and its powers far from over- and underflow.
bool well_placed(const Gram& gram) {
  // The noise holds fourth powers of the columns, which must stay within float64's 2^±1022.
  constexpr int kWidestExponent = 150;
  constexpr double kLeastWeight = 1e-20;
  constexpr double kMostWeight = 1e40;
  const double weight = gram.sums.products(0, 0).high;
  if (!gram.sums.noise.allFinite() || weight < kLeastWeight || weight > kMostWeight) return false;
  const int widest = kWidestExponent / static_cast<int>(gram.basis.terms->degree());
  for (Index v = 0; v < gram.basis.variables(); ++v) {
    const auto [mean, deviation] = gram.sums.moments(gram.basis.column_of(v));
    // A constant was scaled by its own size, so its zeros are true ones, unless it is itself zero.
    if (mean == 0 && deviation == 0 && gram.basis.axes[v].shift != 0) continue;
    if (!(std::abs(mean) < 2 * kFarOff * deviation) || std::abs(std::ilogb(deviation)) > widest)
      return false;
  }
  return true;
}

/// Whether summing again in the one basis would gain nothing on the other.
bool alike(const Basis& a, const Basis& b) {
  return std::abs(a.weight_exponent - b.weight_exponent) < 32 &&
         std::ranges::equal(
             a.axes, b.axes,
             [](Basis::Axis p, Basis::Axis q) {
               return std::abs(p.exponent - q.exponent) <= 2 &&
                      std::abs(scaled(p.shift - q.shift, q.exponent)) < 0.5;
             });
}

}  // namespace

Passes::Passes(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
               const Workers& workers, Precision least)
    : table_(table), rows_(rows), workers_(workers) {
  require_rows(rows.count);
  check_gram_size(terms->size(), total_width(table.targets));
  gram->basis = sampled_basis(table, rows, terms, workers);
  if (least == Precision::kDoubleDouble ||
      rows.count * terms->size() * gram->basis.columns() <= kSmallProblem) {
    gram->precision = Precision::kDoubleDouble;
  }
  gram->rounding.units = table.feature_rounding();
  if (least == Precision::kFloat64) try_pilot();
  sum();
  if (gram->rows == 0) return;

  if (!well_placed(*gram)) {
    // A bad value shows in the sums. If there is none, the sample may have missed what matters.
    const bool finite = gram->sums.noise.allFinite();
    if (!finite) check_values(table, rows, workers);
    if (Basis centred = centred_basis(table, rows, terms, workers);
        !finite || !alike(gram->basis, centred)) {
      gram->basis = std::move(centred);
      gram->baseline = {};
      sum();
      if (!gram->sums.noise.allFinite())
        throw std::range_error("the data's powers overflow float64");
    }
  }
  if (least == Precision::kCertified) {
    gram->precision = least;
    sum();
  }
}

bool Passes::refine() {
  if (gram->rows == 0 || gram->precision == Precision::kCertified) return false;
  // From these shares of the targets, the sums keep 12 digits of the residuals.
  if (!take_baseline(gram->precision == Precision::kFloat64 ? 1e-4 : 1e-16)) {
    if (gram->precision == Precision::kFloat64) drop_needless_shifts();
    gram->baseline = {};
    gram->precision =
        gram->precision == Precision::kFloat64 ? Precision::kDoubleDouble : Precision::kCertified;
  }
  sum();
  return true;
}

/// Where a pass is long, a fit to a sample tells beforehand whether it will have to be made over
/// residuals, and supplies them.
void Passes::try_pilot() {
  constexpr Index kRowsPerTerm = 16;  // which leaves residuals within 3% of the least
  constexpr Index kLeastShare = 128;  // so that scattered reads and a solve cost about 2%
  constexpr Index kLeastValues = 1 << 21;
  constexpr double kSurelyTooLittle = 1e-7;  // unexplained, for float64 sums of millions of rows
  const Index count = kRowsPerTerm * gram->basis.terms->size();
  if (rows_.count < kLeastShare * count || rows_.count * gram->basis.columns() < kLeastValues ||
      has_sparse_block(table_)) {
    return;
  }
  std::vector<Index> picks(count);
  const Rows all = std::exchange(rows_, spread_sample(rows_, picks));
  sum();
  rows_ = all;
  if (gram->sums.noise.allFinite()) take_baseline(kSurelyTooLittle);
}

/// If the present precision serves the terms well, and only a nearly perfect fit defeats it, it
/// serves that fit's residuals too.
bool Passes::take_baseline(double least_unexplained) {
  const bool float64 = gram->precision == Precision::kFloat64;
  const double most_inflation = float64 ? 1e4 : 1e10;  // leaves the baseline good to 30 digits
  if (gram->baseline.size() > 0 || gram->rows <= gram->terms()) return false;
  if (has_sparse_block(table_)) return false;  // whose next precision costs little more
  const auto factor = float64_factor(gram->sums, true, workers_);
  if (!factor || factor->inflation > most_inflation) return false;
  Matrix<Dd> x = refined_solution(gram->sums, factor->w, 4);
  const ArrayXd unexplained = gram->sums.residual_squares(x).cast<double>();
  if (!(unexplained < least_unexplained * gram->sums.squares.cast<double>().array()).any())
    return false;
  gram->baseline = Shifted<Dd>(std::move(x));
  return true;
}

/// A variable that is not far off needs no shift in double-double. Without one its values have no
/// low parts, which saves the kernel half of its work.
void Passes::drop_needless_shifts() {
  if (!gram->basis.terms->linear()) return;
  const auto sums = gram->own_sums<Dd>();
  for (Index v = 0; v < gram->basis.variables(); ++v) {
    Basis::Axis& axis = gram->basis.axes[v];
    const auto [mean, deviation] = sums->moments(gram->basis.column_of(v));
    if (std::abs(axis.offset() + mean) < kFarOff * deviation) axis.shift = 0;
  }
}

void Passes::sum() {
  const auto blocks =
      has_sparse_block(table_) ? std::make_unique<BlockDesign>(table_, gram->basis) : nullptr;
  const Design design = blocks ? blocks->dense() : Design(table_, gram->basis);
  if (gram->precision == Precision::kCertified) {
    gram->set_exact(blocks ? exact_block_sums(*blocks, gram->basis.terms->size(), rows_, workers_)
                           : exact_sums(design, rows_, workers_));
    gram->rounding = measure_rounding(table_, rows_, workers_);
    return;
  }
  if (gram->precision == Precision::kDoubleDouble) {
    sum_in<Dd>(design, blocks.get(), rows_, workers_, *gram);
  } else {
    sum_in<double>(design, blocks.get(), rows_, workers_, *gram);
    if (!blocks) add_repetition_noise(design, rows_, gram->sums);
  }
  if (gram->baseline.size() == 0) return;
  const VectorXd norms = gram->sums.norms();
  for (Index k = 0, j = gram->terms(); j < norms.size(); ++k, ++j) {
    const double error =
        4 * kUnitSquared * std::sqrt(combined_square(gram->baseline.col(k), norms));
    gram->sums.noise[j] = std::sqrt(square(gram->sums.noise[j]) + error * (norms[j] + error));
  }
}

}  // namespace gramfit
