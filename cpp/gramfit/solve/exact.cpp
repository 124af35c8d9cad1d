#include "gramfit/solve/exact.h"

#include "gramfit/gram/passes.h"
#include "gramfit/solve/lasso.h"
#include "gramfit/solve/normal_equations.h"
#include "gramfit/solve/sparse_rows.h"
#include "gramfit/solve/wide.h"

namespace gramfit {
namespace {

/// Nothing, if a more exact pass would give a better answer.
std::optional<Solution> try_to_solve(const Passes& passes, const Objective& objective,
                                     const Workers& workers) {
  if (objective.smooth()) return solve_normal_equations(passes, objective, workers);
  Solution solution = GramLasso(passes.gram, objective).solve(objective.l1, workers);
  if (solution.settled() || passes.gram->exact) return solution;
  return std::nullopt;
}

}  // namespace

Solution solve(const CertifiedGram& gram, const Objective& objective, const Workers& workers) {
  if (!objective.smooth()) return GramLasso(gram.shared(), objective).solve(objective.l1, workers);
  return solve_normal_equations(gram.shared(), objective, nullptr, workers);
}

Solution least_squares(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                       const Objective& objective, bool mergeable, const Workers& workers) {
  if (!mergeable) {
    if (auto solution = solve_sparse_rows(table, rows, terms, objective, workers))
      return std::move(*solution);
  }
  if (objective.smooth() && is_wide(rows.count, *terms)) {
    return WideSolver(table, rows, terms, objective.intercept, workers)
        .solve(objective.l2, workers);
  }
  const bool penalised = objective.l2 > 0 || !objective.smooth();
  // A penalised fit may do with sums that could not tell its rank later. It takes sums that can,
  // unless there are many terms. Without an intercept, R² must also know whether the terms span a
  // constant, as more of them than rows do.
  const bool many = is_wide(rows.count, *terms) || (terms->size() > kMostWithoutWorkingSet &&
                                                    (objective.intercept || objective.smooth()));
  const bool keeps_rank = penalised && !(many && terms->linear() && terms->complete());
  if (mergeable || (keeps_rank && rows.count <= terms->size())) {
    return solve({table, rows, terms, workers}, objective, workers);
  }
  if (!keeps_rank && !objective.smooth()) {
    return RowLasso(table, rows, terms, objective).solve(objective.l1, workers);
  }
  Passes passes(table, rows, terms, workers);
  if (keeps_rank && (passes.gram->rows == 0 || !shows_full_rank(*passes.gram, workers))) {
    return solve({passes, workers}, objective, workers);
  }
  for (;; passes.refine()) {
    if (auto solution = try_to_solve(passes, objective, workers)) return std::move(*solution);
  }
}

}  // namespace gramfit
