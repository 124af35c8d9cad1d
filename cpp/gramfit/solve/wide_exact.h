// The wide solver's sure way: K summed exactly, and its rank decided by the rank rule.
#pragma once

#include "gramfit/gram/rank.h"
#include "gramfit/solve/wide.h"

namespace gramfit {

class ExactWideSolver {
 public:
  /// Borrows the rows, whose values must be finite.
  ExactWideSolver(const WideRows& rows, const Workers& workers);

  [[nodiscard]] Index rank() const {
    return rows_->count() - null_.cols() - Index{rows_->intercept};
  }
  [[nodiscard]] bool spans_constant() const;

  /// R with RᵀR = K.
  [[nodiscard]] const MatrixXd& root() const { return root_; }

  [[nodiscard]] WideAnswer<Big> solve(double l2, const Workers& workers) const;

  /// Each row's weighted residuals under the fit without it, for a penalty above 0.
  [[nodiscard]] MatrixXd leave_one_out(double l2, const Workers& workers) const;

 private:
  /// An inverse factor in double-double, if refinement converges with that, and else in Big.
  struct Inverse {
    Matrix<Dd> rough;
    Matrix<Big> exact;

    /// Moves x to the solution of K·x = y on the independent rows. Returns the last step's norms.
    VectorXd refine(const Matrix<Big>& k, const Matrix<Big>& y, Matrix<Big>& x) const;
  };

  /// Row i of a term, without its weight, in the units of C.
  [[nodiscard]] Big entry(Index i, Index term) const;

  /// Cᵀ·a without centring. Row 0 is zero.
  [[nodiscard]] Matrix<Big> transposed_product(const Matrix<Big>& a, const Workers& workers) const;

  void sum_kernel(const Workers& workers);
  static Inverse invert(const Sums<Big>& sums, const Tolerance& tolerance, Matrix<Big>& null,
                        const Workers& workers);
  [[nodiscard]] Sums<Big> penalised(double l2) const;

  const WideRows* rows_;
  Tile<Dd> variables_;
  VectorXd norms_;
  Matrix<Big> roots_;
  Matrix<Big> y_;
  Matrix<Big> pull_;  // the uncentred K times the root weights
  Sums<Big> kernel_;  // K, made regular along the root weights
  Inverse inverse_;
  Matrix<Big> null_;
  MatrixXd root_;
};

}  // namespace gramfit
