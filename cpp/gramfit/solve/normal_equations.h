// Least squares and ridge from a Gram: Cholesky in float64, in double-double, or in Big, whichever
// is the first to pass its own estimate of the error.
#pragma once

#include "gramfit/gram/passes.h"
#include "gramfit/solve/solution.h"

namespace gramfit {

/// Factoring in Big costs terms³/3 operations of 30 ns: at this size, a minute on one core.
inline constexpr Index kMaxBigTerms = 1'500;

/// The uncertainty of a fit, held as a square root in the shifted basis, where offsets cannot hurt
/// it.
struct Covariance {
  /// The basis's coefficients have covariance σ²·root·rootᵀ, up to powers of two. The root of a
  /// classical one whitens the design; with a penalty it whitens the normal matrix.
  Basis basis;
  Combination root;

  /// Directions of unknown variance. The data say nothing of the mean at a row for which one of
  /// these combinations exceeds 1 in size.
  Combination unknown;
  std::vector<Index> undetermined;  ///< the parameters that those involve

  /// After two stages, the root's projection on the instruments, which whitens the projected design
  /// as the root would an ordinary one. Otherwise empty.
  Combination scores;

  [[nodiscard]] const Combination& whitener() const {
    return scores.values.size() > 0 ? scores : root;
  }
};

/// The best answer that these sums allow. Also sets `covariance`, unless that is null.
Solution solve_normal_equations(const std::shared_ptr<const Gram>& gram, const Objective& objective,
                                Covariance* covariance, const Workers& workers);

/// The same for the last pass, or nothing if a more exact one would give a better answer.
std::optional<Solution> solve_normal_equations(const Passes& passes, const Objective& objective,
                                               const Workers& workers);

/// Whether a fit without an intercept has a constant among the combinations of its terms.
bool spans_constant(const Solution& solution, const Workers& workers);

}  // namespace gramfit
