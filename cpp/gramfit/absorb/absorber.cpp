#include "gramfit/absorb/absorber.h"

#include <stdexcept>

#include "gramfit/gram/exact_sums.h"
#include "gramfit/gram/rank.h"
#include "gramfit/gram/repetition.h"
#include "gramfit/model/covariance.h"
#include "gramfit/solve/exact.h"

namespace gramfit {
namespace {

/// How near the effects are solved for, relative to the columns: at first, and then in float64 and
/// in double-double. The second is mostly met by the first, and needs no steps of its own.
constexpr double kFirstGoal = 1e-13;
constexpr double kSecondGoal = 1e-12;
constexpr double kLastGoal = 1e-29;

/// An error in a direction that few rows determine is up to this much larger than it appears.
constexpr double kHiddenError = 1e3;

/// Columns from which effects are subtracted in double-double keep this share of rounding errors.
constexpr double kWithinResolution = 1e-27;

/// Effects that stop improving beyond this error are refused.
constexpr double kWorstEffects = 1e-18;

/// The error of the effects is measured under the weights. Rows that weigh this much less than the
/// average do not show in that until it has been brought as low as it will go.
constexpr double kLightestSeen = 1e-8;

/// Effects that cancel each other by more than this have drifted along a dependence of the dummies.
constexpr double kMostDrift = 1e7;

/// What the Gram may add to an answer's relative error, as in any other pass.
constexpr double kWithinError = 1e-12;

[[noreturn]] void refuse_weak_links() {
  throw std::range_error(
      "the absorbed effects cannot be found to the promised digits: their levels are tied "
      "together too weakly, as by weights that differ by many orders of magnitude");
}

template <class Scalar>
void add_by_level(const FactorCodes& factors, Index first, Index count, const LevelMatrix& slab,
                  LevelMatrix& sums, const Workers& workers) {
  constexpr Index kBlock = 2 * kTileRows;
  constexpr Index kAhead = 16;  // rows, for the levels' sums to arrive from memory
  const Index owners = Owner::needed(workers, factors.factors());
  for_each_task(workers, owners * factors.factors(), [&](Index task) {
    const Owner owner{task % owners, owners};
    const Level* codes = factors.codes[task / owners] + first;
    const Index offset = factors.starts[task / owners];
    const LevelAdder<Scalar, Scalar> add(sums, slab);
    std::array<std::pair<Index, Index>, kBlock + kAhead> own{};  // levels and rows
    for (Index start = 0; start < count; start += kBlock) {
      Index owned = 0;
      const auto look = [&](Index i) {
        own[owned] = {offset + codes[i], i};
        owned += owner.owns(offset + codes[i]) ? 1 : 0;
      };
      // Two halves are taken in turn, so that in sorted rows one sum need not wait for another.
      const Index size = std::min(count - start, kBlock);
      for (Index i = start; i < start + size / 2; ++i) look(i), look(i + size / 2);
      if (size % 2 != 0) look(start + size - 1);
      for (Index k = 0; k < owned; ++k) {
        add.expect(own[k + kAhead].first);
        add(own[k].first, add.root_weight(own[k].second), own[k].second);
      }
    }
  });
}

template <class Scalar>
Products sum_within(const Table& table, const Design& design, LevelMatrix& levels,
                    const Workers& workers) {
  const FactorCodes& factors = table.absorbed->factors;
  levels = LevelMatrix(design.columns(), factors.levels(), kIsDd<Scalar>);
  const auto make_filler = [&]() -> Filler<Scalar> {
    return [&](Index start, Tile<Scalar>& tile) {
      design.fill(table.all().slice(start, kTileRows), tile);
    };
  };
  const auto scatter = [&](Index first, Index count, const LevelMatrix& slab) {
    const auto cycles = static_cast<double>(count * design.columns() * factors.factors());
    add_by_level<Scalar>(factors, first, count, slab, levels, workers.for_cycles(cycles));
  };
  return sum_by_slabs<Scalar>(table.rows, slab_rows(design.columns()), design.basis().terms->size(),
                              design.columns(), make_filler, scatter, workers);
}

Sums<Big> sum_within_exactly(const Table& table, const Design& design, const Workers& workers) {
  const auto slab = [&](Index first, Index count, const Workers& within) {
    Tile<Dd> tile(count, design.columns());
    design.fill(table.all().slice(first, count), tile);
    std::vector<Digits> columns(design.columns());
    for_each_task(within, design.columns(), [&](Index j) {
      Eigen::ArrayXXd parts(count, 2);
      parts << tile.values(j), tile.low.col(j).head(count).array();
      columns[j] = Digits(std::move(parts));
    });
    return columns;
  };
  return exact_sums(table.rows, design.basis().terms->size(), design.columns(), slab, workers);
}

/// The effects span the constant, so whatever the columns still share with it is their error.
template <class Scalar>
Sums<Scalar> orthogonal_to_constant(Sums<Scalar> sums) {
  sums.products.row(0).tail(sums.columns() - 1).setZero();
  sums.products.col(0).tail(sums.terms() - 1).setZero();
  return sums;
}

}  // namespace

WithinSums::WithinSums(const Table& table, const Basis& basis, Precision precision,
                       const Workers& workers)
    : gram{.basis = basis, .precision = precision} {
  const Design design(table, basis);
  const bool float64 = precision == Precision::kFloat64;
  Products products = precision == Precision::kDoubleDouble
                          ? sum_within<Dd>(table, design, levels, workers)
                          : sum_within<double>(table, design, levels, workers);
  gram.sums = std::move(products.sums);
  gram.rows = products.live;
  gram.rounding =
      float64 ? Rounding{table.feature_rounding()} : measure_rounding(table, table.all(), workers);
  if (float64) add_repetition_noise(design, table.all(), gram.sums);
  if (precision == Precision::kCertified && gram.rows > 0) {
    gram.set_exact(sum_within_exactly(table, design, workers));
    levels = {};
  }
}

void WithinSums::add(const WithinSums& other) {
  if (other.gram.rows == 0) return;
  if (gram.rows == 0) {
    *this = other;
    return;
  }
  levels.add(other.levels);
  if (gram.exact) {
    Sums<Big> total = *gram.exact;
    total.add(*other.gram.exact);
    gram.set_exact(std::move(total));
  } else {
    gram.sums.add(other.gram.sums);
  }
  gram.rows += other.gram.rows;
  gram.rounding.merge(other.gram.rounding);
}

void Absorber::start(std::shared_ptr<const Incidence> incidence, WithinSums sums,
                     const Workers& workers) {
  require_rows(sums.gram.rows);
  incidence_ = std::move(incidence);
  weights_ = sums.levels.high.row(0);
  const double light =
      kLightestSeen * total_->sums.diagonal(0).high / static_cast<double>(total_->rows);
  has_light_links_ = std::ranges::any_of(incidence_->tables, [&](const CrossTable& table) {
    return std::ranges::min(table.weights) < light;
  });
  solver_.emplace(*incidence_, weights_);
  if (has_light_links_) solver_->factor_graphs(workers);  // which holds the effects from drifting
  solver_->solve(sums.levels.high, (kFirstGoal * total_->norms()).array().square(), workers);
  effects_ = std::move(sums.levels);
}

/// How large each column and its effects are together, to which their rounding is in proportion.
ArrayXd Absorber::sizes() const {
  const Index columns = total_->basis.columns();
  VectorXd squares = VectorXd::Zero(columns);
  for (Index level = 0; level < weights_.size(); ++level) {
    const double* effects = effects_.high.col(level).data();
    for (Index j = 0; j < columns; ++j) squares[j] += weights_[level] * square(effects[j]);
  }
  return (total_->norms() + squares.cwiseSqrt()).array();
}

/// A column carries the rounding of its stored values, however little is left of them.
Rounding Absorber::rounding_of(const Gram& within) const {
  constexpr double kOutlying = 1e3;  // a size this far above the typical one is that of a few rows
  Gram stored{.basis = total_->basis, .sums = total_->sums, .rounding = within.rounding};
  for (Index f = 0; f < stored.rounding.units.size(); ++f) {
    const double typical = scaled(stored.rounding.typical_size(f), stored.basis.axes[f].exponent);
    stored.rounding.units[f] *= std::min(1.0, kOutlying * typical / stored.feature_size(f));
  }
  return {.resolution = kWithinResolution,
          .inherited = Tolerance::of(stored).errors + resolution_.matrix()};
}

void Absorber::clear_explained(Gram& gram, LevelSolver::Progress& progress) {
  Sums<Dd>& sums = gram.sums;
  const VectorXd norms = sums.norms();
  explained_.clear();
  for (Index j = 1; j < sums.columns(); ++j) {
    if (norms[j] > resolution_[j]) continue;
    explained_.push_back(j);
    sums.products.col(j).setZero();
    if (j < sums.terms()) sums.products.row(j).setZero();
    if (j >= sums.terms()) sums.squares[j - sums.terms()] = 0.0;
    sums.noise[j] = progress.found[j] = progress.left[j] = 0;
  }
}

std::optional<CertifiedGram> Absorber::take(WithinSums sums, const Workers& workers) {
  Gram& gram = sums.gram;
  require_rows(gram.rows);
  gram.basis = total_->basis;
  gram.rows = counted_->rows;
  gram.log_weights = counted_->log_weights;
  if (gram.exact) {
    gram.set_exact(orthogonal_to_constant(*gram.exact));
    gram.rounding = rounding_of(gram);
    return CertifiedGram(std::make_shared<const Gram>(std::move(gram)), workers);
  }
  gram.sums = orthogonal_to_constant(std::move(gram.sums));
  const ArrayXd norms = gram.sums.norms();
  const bool float64 = precision_ == Precision::kFloat64;
  const ArrayXd size = sizes();
  if ((size > kMostDrift * total_->norms().array()).any() && std::isfinite(error_))
    refuse_weak_links();
  const ArrayXd goal = float64 ? ArrayXd(kSecondGoal * norms + kUnit * size) : kLastGoal * size;
  sums.levels.low = {};
  LevelSolver::Progress progress = solver_->solve(sums.levels.high, goal.square(), workers);
  effects_.add(sums.levels);
  const double error = (size > 0)
                           .select((progress.found + progress.left).sqrt() / size, 0.0)
                           .maxCoeff<Eigen::PropagateNaN>();
  const bool settled = !float64 && (error <= kWithinResolution || !(100 * error < error_));
  if (!float64) error_ = error;
  const bool found = settled && error <= kWorstEffects;
  resolution_ = size * std::max(kWithinResolution, found ? kSignificance * error : 0);
  if (!float64) clear_explained(gram, progress);

  // Subtracting the effects rounds each value as it was before, much as a short sum of them would.
  ArrayXd ratios = (size > 0).select(size / norms, 0.0);
  ratios(explained_) = 0;
  const double cancelled = ratios.maxCoeff();
  if (std::isfinite(error) && (settled || !has_light_links_) &&
      cancelled <= (float64 ? kMostCancellation : kMostDdCancellation)) {
    gram.sums.noise = (gram.sums.noise.array().square() * (1 + cancelled / 16) + progress.found +
                       square(kHiddenError) * progress.left)
                          .sqrt();
    gram.rounding = rounding_of(gram);
    CertifiedGram certified(std::make_shared<const Gram>(std::move(gram)), workers);
    if (!certified->exact && certified->inherited_error <= kWithinError) return certified;
  }
  if (settled && !found) refuse_weak_links();
  if (float64) effects_.low.setZero(effects_.high.rows(), effects_.high.cols());
  precision_ = settled ? Precision::kCertified : Precision::kDoubleDouble;
  return std::nullopt;
}

Solution Absorber::solve(const CertifiedGram& gram, const Objective& objective,
                         const Workers& workers) const {
  Solution solution = gramfit::solve(gram, objective, workers);
  if (!gram->exact || objective.l2 > 0 || !objective.smooth()) return solution;
  const Basis& basis = gram->basis;
  VectorXd unit_errors;
  for (Index k = 0; k < basis.targets(); ++k) {
    const double parts = std::sqrt(combined_square(solution.fit.values.col(k), resolution_));
    const double error = scaled(parts + resolution_[gram->terms() + k], -basis.target_exponent(k));
    if (solution.residual_norms[k] > error) {
      // Robust errors take the residuals as they are, with the error of effects that have stalled.
      const bool stalled = has_light_links_ && error_ > kWithinResolution;
      if (stalled && error > kWithinError * solution.residual_norms[k]) refuse_weak_links();
      continue;
    }
    solution.residual_norms[k] = 0;
    if (unit_errors.size() == 0) {
      unit_errors = params_root(classical_covariance(gram.shared(), objective, workers))
                        .rowwise()
                        .stableNorm();
    }
    auto params = solution.params.col(k).array();
    params = (params.abs() <= error * unit_errors.array()).select(0.0, params);
  }
  return solution;
}

MatrixXd Absorber::fitted_effects(const Solution& solution) const {
  const Basis& basis = solution.basis;
  const Index terms = basis.terms->size();
  const Matrix<Dd>& fit = solution.fit.values;
  MatrixXd values(basis.targets(), weights_.size());
  for (Index k = 0; k < basis.targets(); ++k) {
    const auto combine = [&]<class Scalar>(const Vector<Scalar>& coefficients) {
      for (Index level = 0; level < values.cols(); ++level) {
        auto sum = static_cast<Scalar>(effects_.at(terms + k, level));
        for (Index t = 1; t < terms; ++t) {
          sum -= coefficients[t] * static_cast<Scalar>(effects_.at(t, level));
        }
        values(k, level) = scaled(rounded(sum), -basis.target(k).exponent);
      }
    };
    const bool cancels = solution.fit.cancels || effects_.low.size() > 0;
    cancels ? combine(Vector<Dd>(fit.col(k))) : combine(VectorXd(fit.col(k).cast<double>()));
  }
  const std::vector<Index>& starts = incidence_->starts;
  for (Index f = 1; f < incidence_->factors(); ++f) {
    const CrossTable& table = incidence_->table(0, f);
    const std::vector<Level> roots = incidence_->components(table, table.counts);
    std::vector<Index> references(roots.size(), -1);
    for (Index level = starts[f + 1] - 1; level >= starts[f]; --level)
      references[roots[level]] = level;
    for (Index level = 0; level < starts[1]; ++level) {
      if (const Index zero = references[roots[level]]; zero >= 0)
        values.col(level) += values.col(zero);
    }
    for (Index level = starts[f + 1] - 1; level >= starts[f]; --level) {
      values.col(level) -= values.col(references[roots[level]]);
    }
  }
  return values;
}

}  // namespace gramfit
