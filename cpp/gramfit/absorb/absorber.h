// The Gram of a design once the effects of some factors have been taken from its columns.
//
// By the theorem of Frisch, Waugh and Lovell, it gives the coefficients of the model with all the
// dummies. Each pass subtracts the effects known so far, and sums what is left: into a Gram, and by
// level. Solving for the latter corrects the effects, and measures how far off they were. That
// error lies in the span of the dummies, so it enters the Gram only squared, as noise.
//
// The constant stays as it is. The Gram is therefore that of a model with an intercept.
#pragma once

#include "gramfit/absorb/level_solver.h"
#include "gramfit/gram/certified.h"
#include "gramfit/solve/solution.h"

namespace gramfit {

/// What a pass makes of some rows. Those of further rows add to it.
struct WithinSums {
  Gram gram;           ///< without rows if none has weight
  LevelMatrix levels;  ///< DᵀW·columns; empty after an exact pass

  WithinSums() = default;

  /// Of a table with absorbed effects, which are in this basis.
  WithinSums(const Table& table, const Basis& basis, Precision precision, const Workers& workers);

  void add(const WithinSums& other);
};

/// Says which pass is needed next, and takes its sums. The rows may be anywhere.
class Absorber {
 public:
  /// `total` is the Gram of all rows as they are stored, in the basis that the passes are to use.
  explicit Absorber(std::shared_ptr<const Gram> total) : total_(std::move(total)) {}
  Absorber(const Absorber&) = delete;  // its solver borrows from it
  Absorber& operator=(const Absorber&) = delete;
  ~Absorber() = default;

  /// Takes the first pass, which has no effects to subtract.
  void start(std::shared_ptr<const Incidence> incidence, WithinSums sums, const Workers& workers);

  /// Counts only the rows of this Gram. The others are singletons, of which the effects leave
  /// nothing.
  void count_only(std::shared_ptr<const Gram> rows) { counted_ = std::move(rows); }

  /// Takes a later pass, and returns the Gram once it is certified. Throws std::range_error if the
  /// effects cannot be found.
  std::optional<CertifiedGram> take(WithinSums sums, const Workers& workers);

  /// solve(), to which a fit is perfect if its residuals are below the error of the effects.
  [[nodiscard]] Solution solve(const CertifiedGram& gram, const Objective& objective,
                               const Workers& workers) const;

  /// What each level adds to a solution's predictions, in the user's units: targets × levels. Each
  /// later factor has 0 at the first level of each component that it makes with the first factor.
  [[nodiscard]] MatrixXd fitted_effects(const Solution& solution) const;

  [[nodiscard]] const Gram& total() const { return *total_; }
  [[nodiscard]] const Gram& counted() const { return *counted_; }
  [[nodiscard]] Precision precision() const { return precision_; }
  [[nodiscard]] const LevelMatrix& effects() const { return effects_; }
  [[nodiscard]] const std::vector<Index>& explained() const { return explained_; }

 private:
  [[nodiscard]] ArrayXd sizes() const;
  [[nodiscard]] Rounding rounding_of(const Gram& within) const;
  void clear_explained(Gram& gram, LevelSolver::Progress& progress);

  std::shared_ptr<const Gram> total_;
  std::shared_ptr<const Gram> counted_ = total_;
  std::shared_ptr<const Incidence> incidence_;
  std::optional<LevelSolver> solver_;
  VectorXd weights_;  // of the levels
  LevelMatrix effects_;
  std::vector<Index> explained_;
  bool has_light_links_ = false;
  Precision precision_ = Precision::kFloat64;
  double error_ = kInfinity;  // of the effects, relative to sizes()
  ArrayXd resolution_;        // the norm of what may be left of a column that is explained
};

}  // namespace gramfit
