// The normal equations of the dummies alone, DᵀWD·x = r, solved without the rows.
//
// The largest factor's block is a diagonal d, and is eliminated. With B its cross tables and C the
// block of the other factors, that leaves S = C − Bᵀ·d⁻¹·B, which conjugate gradients solves with
// a column in each vector lane. Where the levels are well mixed, the diagonal of S is
// preconditioner enough. Otherwise, any two factors make the Laplacian of a graph, and the
// approximate inverses of all those are added up.
#pragma once

#include "gramfit/absorb/incidence.h"
#include "gramfit/absorb/laplacian.h"
#include "gramfit/gram/level_sums.h"

namespace gramfit {

class LevelSolver {
 public:
  /// Borrows the incidence. `weights` are those of the levels.
  LevelSolver(const Incidence& incidence, const VectorXd& weights);

  /// Per column, in squared weighted norms of D·x.
  struct Progress {
    ArrayXd found;  ///< that of the solution
    ArrayXd left;   ///< that of its error, as far as the preconditioner can tell
  };

  /// Replaces each of the columns from 1 on by its x, and stops when `left` is down to `wanted`, or
  /// to what float64 allows.
  Progress solve(MatrixXd& sums, const ArrayXd& wanted, const Workers& workers);

  /// Gives up the diagonal, as solve() does by itself when that is slow.
  void factor_graphs(const Workers& workers);

 private:
  using Values = std::vector<Vec>;  // for each level outside the largest factor

  /// The graph that is left on a table's minor levels when its major ones are eliminated.
  struct Graph {
    const CrossTable* table;
    LaplacianFactor laplacian;
  };

  [[nodiscard]] Index offset(Index factor) const;

  /// Calls visit(place among the Values, weight) for the entries of B at a level of the largest.
  template <class Visit>
  void each_link(Index level, Visit visit) const;

  /// y += what add(level, y) adds for some levels of the largest factor, on several threads.
  template <class Add>
  void sum_over(Index count, Values& y, const Workers& workers, Add add);

  void multiply(const Values& values, Values& y, const Workers& workers);
  void precondition(const Values& r, Values& z) const;
  Vec conjugate_gradients(Values r, Values& x, Vec goal, const Workers& workers);

  const Incidence& incidence_;
  Index largest_;
  VectorXd reciprocals_;                                    // of the levels' weights, or 0
  std::vector<std::pair<const CrossTable*, Index>> links_;  // the tables of B, and their offsets
  // The levels of the largest factor that add anything to S, each with its heaviest link's place.
  std::vector<std::pair<Level, Level>> movers_;
  VectorXd jacobi_;            // the reciprocals of the diagonal of S, or 0
  std::vector<Graph> graphs_;  // empty while the diagonal serves
  std::vector<Values> parts_;  // of sum_over()
};

}  // namespace gramfit
