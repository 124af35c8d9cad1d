// Paths of L1 penalties, and sign constraints, from a Gram or from rows.
#pragma once

#include <list>

#include "gramfit/gram/passes.h"
#include "gramfit/solve/active_set.h"
#include "gramfit/tiles/split.h"

namespace gramfit {

/// Up to this many terms, the whole Gram costs no more than the few passes of a working set.
inline constexpr Index kMostWithoutWorkingSet = 256;

/// The active-set method, in the cheapest arithmetic that passes its estimate of the error.
class GramLasso {
 public:
  /// `start`, if not empty, holds parameters to start from.
  GramLasso(std::shared_ptr<const Gram> gram, const Objective& objective, MatrixXd start = {});

  void set_l2(double l2) { objective_.l2 = l2; }

  /// Quickest with falling penalties.
  Solution solve(double l1, const Workers& workers);

 private:
  template <class Method>
  Solution solve_by(std::optional<Method>& method, double l1, const Workers& workers);

  std::shared_ptr<const Gram> gram_;
  Objective objective_;
  MatrixXd start_;
  std::optional<ActiveSet<Dd, double>> float64_;
  std::optional<ActiveSet<Dd, Dd>> double_double_;
  std::optional<ActiveSet<Big, Big>> big_;
};

/// Among many features, most never enter. So this solves on the Gram of a working set, checks the
/// rest in one pass over the rows, and enlarges the set until none of them would enter.
class RowLasso {
 public:
  /// Borrows the table. Throws BadValue.
  RowLasso(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
           const Objective& objective);
  RowLasso(const RowLasso&) = delete;  // its passes borrow its working table
  RowLasso& operator=(const RowLasso&) = delete;
  ~RowLasso() = default;

  void set_l2(double l2) { objective_.l2 = l2; }

  /// Quickest with falling penalties. The solution has no Gram.
  Solution solve(double l1, const Workers& workers);

 private:
  [[nodiscard]] bool has_all() const { return std::ssize(chosen_) == terms_->features(); }
  void choose_all();
  void choose(std::span<Index> features);
  void sum(const Workers& workers);
  Solution solve_chosen(double l1, const Workers& workers);
  Solution expanded(Solution part);
  [[nodiscard]] MatrixXd dense_pulls(const MatrixXd& coef, const Workers& workers) const;
  MatrixXd sparse_pulls(const Basis& basis, MatrixXd coef, const Workers& workers);
  VectorXd pulls(const Solution& solution, const Workers& workers);

  const Table& table_;
  Rows rows_;
  std::shared_ptr<const Terms> terms_;
  Objective objective_;
  Basis basis_;                // of all the features
  std::vector<Index> chosen_;  // those of the working set, in the order of its table
  Table working_;
  std::optional<SplitTable> split_;  // if the table has a sparse block
  std::list<SparseColumns> copies_;  // of the sparse features in the working set
  VectorXd sparse_norms_;            // of the columns, in the user's units
  std::optional<Passes> passes_;
  std::optional<GramLasso> lasso_;
  MatrixXd params_;  // the last answer on the working set
};

}  // namespace gramfit
