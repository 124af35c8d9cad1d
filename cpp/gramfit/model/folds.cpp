#include "gramfit/model/folds.h"

#include <numeric>
#include <stdexcept>

#include "gramfit/model/predict.h"
#include "gramfit/solve/exact.h"
#include "gramfit/solve/lasso.h"
#include "gramfit/solve/wide.h"

namespace gramfit {
namespace {

/// The folds are summed in at most this many blocks, and each block is then split in turn. So the
/// Grams that are held grow only with the logarithm of the folds.
constexpr Index kMostBlocks = 12;

/// Runs tasks side by side, each with any threads that the others leave free.
void for_each_nested(const Workers& workers, Index count,
                     const std::function<void(Index, const Workers&)>& body) {
  share(workers, count, [&](Tasks& tasks) {
    while (tasks.next()) body(tasks.index(), {workers.threads, tasks.own_thread().interrupt});
  });
}

/// Some rows, with their Gram if that is the cheaper way to fit or to measure.
struct Side {
  Rows rows;
  std::optional<CertifiedGram> gram;
};

class Validation {
 public:
  Validation(const Table& table, const Grid& grid, Index folds, const Workers& workers)
      : table_(table), grid_(grid), result_(grid, folds) {
    const auto needs_weight = [](double l1) { return l1 > 0; };
    if (std::ranges::any_of(grid.l1s, needs_weight) || !grid.path_l2s.empty()) {
      weight_ = weight_of({table.all()}, workers);
    }
    path_.resize(grid.l1s.size());
    std::iota(path_.begin(), path_.end(), 0);
    if (!grid.path_l2s.empty()) return;
    std::ranges::sort(path_, std::greater(), [&](Index i) { return grid.l1s[i]; });
  }

  /// Whether so many rows are better fitted as they are than through their Gram.
  [[nodiscard]] bool too_few(Index rows) const { return is_wide(rows, *grid_.widest); }

  [[nodiscard]] Side side(Rows rows, const Workers& workers) const {
    if (too_few(rows.count)) return {rows};
    return {rows, CertifiedGram(table_, rows, grid_.widest, workers)};
  }

  void measure(Index fold, const Side& train, const Side& test, const Workers& workers);

  /// Measures folds first..end − 1. `outside` holds the rows of all others, if there are any.
  void each_fold(Rows rows, std::span<const Index> bounds, Index first, Index end,
                 const std::optional<CertifiedGram>& outside, const Workers& workers);

  /// Measures every fold of a wide ridge from the cross-products of all rows, with no fit made.
  /// Returns false if the grid or the rows do not allow that.
  bool all_folds_at_once(Rows rows, std::span<const Index> bounds, const Workers& workers);

  HeldOut take() { return std::move(result_); }

 private:
  [[nodiscard]] CertifiedGram targets_of(const Side& side, const Workers& workers) const {
    CertifiedGram gram = side.gram ? *side.gram : targets_gram(table_, side.rows, workers);
    if (gram->rows == 0)
      throw std::domain_error("a fold has no training or no test rows with weight");
    return gram;
  }

  [[nodiscard]] double weight_of(const Side& side, const Workers& workers) const {
    return targets_of(side, workers)->total_weight();
  }

  void note(Index model, Index fold, const VectorXd& norms, const Gram& tested) {
    result_.mse(model, fold) = norms.cwiseAbs2().mean() / tested.total_weight();
    result_.r2(model, fold) = tested.rows > 1 ? mean_score(norms, tested.target_norms(true)) : kNaN;
  }

  const Table& table_;
  const Grid& grid_;
  HeldOut result_;
  double weight_ = 1;
  std::vector<Index> path_;  // of the L1 penalties, from the sparsest fit to the fullest
};

void Validation::measure(Index fold, const Side& train, const Side& test, const Workers& workers) {
  const double train_share = weight_of(train, workers) / weight_;
  const CertifiedGram tested = targets_of(test, workers);
  result_.weights[fold] = tested->total_weight();
  for (Index model = 0; const auto& terms : grid_.models) {
    const Table table = table_for(*terms, table_);
    std::optional<CertifiedGram> gram;
    if (train.gram) {
      gram.emplace(std::array{*train.gram}, terms, workers);
    } else if (!is_wide(train.rows.count, *terms)) {
      gram.emplace(table, train.rows, terms, workers);
    }
    std::optional<ResidualMeter> meter;
    if (gram && test.gram) meter.emplace(**test.gram, (*gram)->basis);
    std::optional<WideSolver> wide;
    for (Objective objective = grid_.objective; const double l2 : grid_.l2s) {
      std::optional<GramLasso> gram_lasso;
      std::optional<RowLasso> row_lasso;
      const auto fit = [&](Index i) {
        objective.l1 = grid_.l1s[i] * train_share;
        objective.l2 = l2 + (grid_.path_l2s.empty() ? 0 : grid_.path_l2s[i] * train_share);
        if (gram && objective.smooth()) return solve(*gram, objective, workers);
        if (objective.smooth()) {
          if (!wide) wide.emplace(table, train.rows, terms, objective.intercept, workers);
          return wide->solve(objective.l2, workers);
        }
        if (gram && !gram_lasso) gram_lasso.emplace(gram->shared(), objective);
        if (!gram && !row_lasso) row_lasso.emplace(table, train.rows, terms, objective);
        const auto next = [&](auto& lasso) {
          lasso.set_l2(objective.l2);
          return lasso.solve(objective.l1, workers);
        };
        return gram ? next(*gram_lasso) : next(*row_lasso);
      };
      for (const Index i : path_) {
        workers.poll();
        const Solution solution = fit(i);
        const VectorXd norms =
            meter ? (*meter)(solution.fit) : residual_norms(solution, table, test.rows, workers);
        note(model + i, fold, norms, *tested);
      }
      model += std::ssize(path_);
    }
  }
}

bool Validation::all_folds_at_once(Rows rows, std::span<const Index> bounds,
                                   const Workers& workers) {
  const bool ridge = grid_.l1s == std::vector{0.0} && grid_.path_l2s.empty() &&
                     !grid_.objective.positive && std::ranges::min(grid_.l2s) > 0;
  const auto wide = [&](const auto& terms) { return is_wide(rows.count, *terms); };
  if (!ridge || !std::ranges::all_of(grid_.models, wide)) return false;
  std::vector<CertifiedGram> tested;
  std::vector<Index> live{0};
  for (Index fold = 0; fold + 1 < std::ssize(bounds); ++fold) {
    const Rows own = rows.slice(bounds[fold], bounds[fold + 1] - bounds[fold]);
    result_.weights[fold] = tested.emplace_back(targets_of({own}, workers))->total_weight();
    live.push_back(live.back() + tested.back()->rows);
  }
  std::atomic<bool> told = true;
  for (Index model = 0; told && model < std::ssize(grid_.models); ++model) {
    const WideSolver solver(table_, rows, grid_.models[model], grid_.objective.intercept, workers);
    for_each_nested(workers, std::ssize(grid_.l2s), [&](Index i, const Workers& within) {
      const auto residuals = told ? solver.held_out(grid_.l2s[i], live, within) : std::nullopt;
      if (!residuals) told = false;
      for (Index fold = 0; residuals && fold < std::ssize(tested); ++fold) {
        const auto own = residuals->middleRows(live[fold], tested[fold]->rows);
        note(model * std::ssize(grid_.l2s) + i, fold, own.colwise().hypotNorm(), *tested[fold]);
      }
    });
  }
  return told;
}

/// The rows before `first` and from `end` on, listed in `order`.
Rows rows_except(Rows rows, Index first, Index end, std::vector<Index>& order) {
  for (Index i = 0; i < rows.count; ++i) {
    if (i < first || i >= end) order.push_back(rows[i]);
  }
  return {0, std::ssize(order), order.data()};
}

/// Nothing is subtracted: the rest of a block is the blocks before it plus the blocks after it.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the folds
void Validation::each_fold(Rows rows, std::span<const Index> bounds, Index first, Index end,
                           const std::optional<CertifiedGram>& outside, const Workers& workers) {
  const Index blocks = std::min(end - first, kMostBlocks);
  const auto start = [&](Index block) { return first + (end - first) * block / blocks; };
  const auto rows_of = [&](Index from, Index to) {
    return rows.slice(bounds[start(from)], bounds[start(to)] - bounds[start(from)]);
  };
  const Rows all = rows_of(0, blocks);
  // Blocks too small to have Grams of full rank are added to the rest as rows.
  const bool small = all.count < 2 * blocks * grid_.widest->size();
  std::vector<std::optional<CertifiedGram>> parts(blocks);
  std::vector<std::optional<CertifiedGram>> before(blocks + 1, outside);
  std::vector<std::optional<CertifiedGram>> after(blocks + 1);
  const auto add = [&](const auto& a, const auto& b, const Workers& within) {
    if (!a || (*a)->rows == 0) return b;
    return b ? std::optional(CertifiedGram(std::array{*a, *b}, grid_.widest, within)) : a;
  };
  if (!small) {
    for_each_nested(workers, blocks, [&](Index b, const Workers& within) {
      parts[b].emplace(table_, rows_of(b, b + 1), grid_.widest, within);
    });
    for (Index b = 0; b < blocks; ++b) before[b + 1] = add(before[b], parts[b], workers);
    for (Index b = blocks - 1; b > 0; --b) after[b] = add(after[b + 1], parts[b], workers);
    if (!outside) result_.whole = before[blocks];
  }
  // NOLINTNEXTLINE(misc-no-recursion)
  for_each_nested(workers, blocks, [&](Index b, const Workers& within) {
    const Rows own = rows_of(b, b + 1);
    std::vector<Index> order;
    Side train;
    if (small) {
      train.rows =
          rows_except(all, own.first - all.first, own.first - all.first + own.count, order);
      train.gram = outside ? outside->plus(table_, train.rows, within)
                           : CertifiedGram(table_, train.rows, grid_.widest, within);
    } else {
      train.gram = add(before[b], after[b + 1], within);
    }
    if (start(b + 1) - start(b) > 1) {
      return each_fold(rows, bounds, start(b), start(b + 1), train.gram, within);
    }
    measure(start(b), train, {own, parts[b]}, within);
  });
}

}  // namespace

Table table_for(const Terms& terms, Table table) {
  if (terms.features() == 0) table.features.clear();
  return table;
}

HeldOut cross_validate(const Table& table, Rows rows, std::span<const Index> bounds,
                       const Grid& grid, const Workers& workers) {
  const Index folds = std::ssize(bounds) - 1;
  Validation validation(table, grid, folds, workers);
  if (!validation.too_few(rows.count - rows.count / folds)) {
    validation.each_fold(rows, bounds, 0, folds, std::nullopt, workers);
    return validation.take();
  }
  if (validation.all_folds_at_once(rows, bounds, workers)) return validation.take();
  for_each_nested(workers, folds, [&](Index fold, const Workers& within) {
    std::vector<Index> order;
    validation.measure(fold, {rows_except(rows, bounds[fold], bounds[fold + 1], order)},
                       {rows.slice(bounds[fold], bounds[fold + 1] - bounds[fold])}, within);
  });
  return validation.take();
}

HeldOut cross_validate(const Table& table, std::span<const std::pair<Rows, Rows>> splits,
                       const Grid& grid, const Workers& workers) {
  Validation validation(table, grid, std::ssize(splits), workers);
  for_each_nested(workers, std::ssize(splits), [&](Index fold, const Workers& within) {
    const auto [train, test] = splits[fold];
    validation.measure(fold, validation.side(train, within), validation.side(test, within), within);
  });
  return validation.take();
}

}  // namespace gramfit
