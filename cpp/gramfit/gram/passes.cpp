#include "gramfit/gram/passes.h"

#include <numbers>
#include <stdexcept>

#include "gramfit/gram/accumulate.h"
#include "gramfit/gram/cholesky.h"
#include "gramfit/gram/noise.h"
#include "gramfit/tiles/mixer.h"
#include "gramfit/tiles/survey.h"

namespace gramfit {
namespace {

/// Problems of up to this many rows × columns² start in double-double.
constexpr Index kSmallProblem = 4096;

/// Mixing always runs in double-double, since its purpose is cancellation.
template <class Scalar>
void sum_in(const Design& design, Rows rows, const Workers& workers, Gram& gram) {
  std::optional<Mixer<Dd>> mixer;
  if (gram.mixing) mixer.emplace(Matrix<Dd>(*gram.mixing));
  const auto fill = [&](Index start, auto& tile, Tile<Scalar>& summed) {
    design.fill(rows.slice(start, kTileRows), tile);
    design.locate(rows.slice(start + kTileRows, kTileRows), summed.lookahead);
  };
  const auto make_filler = [&]() -> Filler<Scalar> {
    if (!mixer) return [&](Index start, Tile<Scalar>& tile) { fill(start, tile, tile); };
    return [&, unmixed = Tile<Dd>(std::min(rows.count, kTileRows), design.columns())](
               Index start, Tile<Scalar>& tile) mutable {
      fill(start, unmixed, tile);
      mixer->apply(unmixed, tile);
    };
  };
  Products products =
      sum_products<Scalar>(rows.count, design.columns(), std::cref(make_filler), workers);
  gram.noise = rounding_noise<Scalar>(products, rows.count);
  gram.sums = std::move(products.sums);
  gram.rows = products.live;
  const double log_scale = gram.basis.weight_exponent * std::numbers::ln2;
  gram.log_weights = 2 * (products.log_roots - static_cast<double>(gram.rows) * log_scale);
}

/// Whether every variable is near enough to centred, and its powers far from over- and underflow.
bool well_placed(const Gram& gram) {
  const double weight = gram.sums(0, 0).high;
  if (!gram.noise.allFinite() || weight < 1e-20 || weight > 1e40) return false;
  const int widest = 150 / static_cast<int>(gram.basis.terms->degree());
  for (Index v = 0; v < gram.basis.variables(); ++v) {
    const auto [mean, deviation] = moments(gram.sums, gram.basis.column_of(v));
    // A constant was scaled by its own size, so its zeros are true ones, unless it is itself zero.
    if (mean == 0 && deviation == 0 && gram.basis.axes[v].shift != 0) continue;
    if (!(std::abs(mean) < 16 * deviation) || std::abs(std::ilogb(deviation)) > widest)
      return false;
  }
  return true;
}

bool alike(const Basis& a, const Basis& b) {
  return std::abs(a.weight_exponent - b.weight_exponent) < 32 &&
         std::ranges::equal(
             a.axes, b.axes,
             [](Basis::Axis p, Basis::Axis q) {
               return std::abs(p.exponent - q.exponent) <= 2 &&
                      std::abs(scaled(p.shift - q.shift, q.exponent)) < 0.5;
             });
}

/// If float64 serves the terms well and only a nearly perfect fit defeats it, the map that replaces
/// the targets by their residuals. Float64 then serves those too.
std::optional<Sparse> perfect_fit_residuals(const Gram& gram, const Workers& workers) {
  const Index terms = gram.terms();
  const auto w = inverse_factor(gram.sums, terms, workers);
  const VectorXd squares = gram.sums.diagonal().cast<double>();
  if (!w || !(w->rowwise().squaredNorm().cwiseProduct(squares.head(terms)).maxCoeff() < 1e4))
    return std::nullopt;
  const MatrixXd whitened =
      w->transpose() * gram.sums.topRightCorner(terms, gram.basis.targets()).cast<double>().eval();
  const ArrayXd explained = whitened.colwise().squaredNorm();
  if (!(explained > (1 - 1e-4) * squares.tail(explained.size()).array()).any()) return std::nullopt;
  const MatrixXd fits = *w * whitened;
  return build_sparse(squares.size(), squares.size(), [&](Index j, auto emit) {
    for (Index t = 0; t < terms && j >= terms; ++t) emit(t, -fits(t, j - terms));
    emit(j, 1.0);
  });
}

}  // namespace

Passes::Passes(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
               const Workers& workers)
    : table_(table), rows_(rows), workers_(workers) {
  check_gram_size(terms->size(), total_width(table.targets));
  gram->basis = pilot_survey(table, rows, terms);
  gram->precise = rows.count * gram->basis.columns() * gram->basis.columns() <= kSmallProblem;
  gram->rounding = table.feature_rounding();
  sum();
  if (gram->rows == 0 || well_placed(*gram)) return;

  // A bad value shows in the sums. If there is none, the pilot may have missed what matters.
  const bool finite = gram->noise.allFinite();
  if (!finite) check_values(table, rows, workers);
  Basis surveyed = survey(table, rows, terms, workers);
  if (finite && alike(gram->basis, surveyed)) return;
  gram->basis = std::move(surveyed);
  sum();
  if (!gram->noise.allFinite()) throw std::range_error("the data's powers overflow float64");
}

bool Passes::refine() {
  if (gram->rows == 0) return false;
  if (!gram->precise && !gram->mixing) {
    gram->mixing = perfect_fit_residuals(*gram, workers_);
    if (gram->mixing) {
      sum();
      return true;
    }
  }
  if (!gram->precise) {
    if (gram->mixing) gram->sums = gram->unmixed_sums();
    gram->mixing.reset();
    // A variable that is not far off needs no shift here. Without one its values have no low parts,
    // which saves the kernel half of its work.
    for (Index v = 0; v < gram->basis.variables() && gram->basis.terms->linear(); ++v) {
      Basis::Axis& axis = gram->basis.axes[v];
      const auto [mean, deviation] = moments(gram->sums, gram->basis.column_of(v));
      if (std::abs(axis.offset() + mean) < 8 * deviation) axis.shift = 0;
    }
    gram->precise = true;
    sum();
    return true;
  }
  if (mixings_++ == 0) unmixed_norms_ = column_norms(gram->sums);
  if (mixings_ > kMostMixings) return false;
  const auto change = weak_residuals(gram->sums, gram->terms(), workers_);
  if (!change) return false;
  gram->mix(*change);
  sum();
  flush_cancelled(gram->sums, magnitudes(*gram->mixing, unmixed_norms_));
  return true;
}

void Passes::sum() {
  const Design design(table_, gram->basis);
  if (gram->precise) return sum_in<Dd>(design, rows_, workers_, *gram);
  sum_in<double>(design, rows_, workers_, *gram);
  add_repetition_noise(design, rows_, *gram);
}

Gram targets_gram(Table table, const Workers& workers) {
  table.features.clear();
  const auto constant = std::make_shared<const Terms>(std::vector<Index>(), 1, false);
  return faithful_gram(table, table.all(), constant, workers);
}

Gram faithful_gram(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                   const Workers& workers) {
  constexpr double kTolerable = 1e-12;
  Passes passes(table, rows, terms, workers);
  Gram& gram = *passes.gram;
  do {
    const double error = gram.precise ? 1 : worst_error(gram, workers);
    if (error <= kTolerable) {
      gram.inherited_error = error;
      gram.noise = 2 * kUnit * column_norms(gram.sums);
      gram.precise = true;
      break;
    }
  } while (passes.refine());
  return std::move(gram);
}

}  // namespace gramfit
