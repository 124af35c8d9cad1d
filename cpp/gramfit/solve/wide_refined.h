// The wide solver's quick way: a float64 factor of K, and refinement against the rows.
#pragma once

#include <Eigen/Cholesky>
#include <span>

#include "gramfit/solve/wide.h"

namespace gramfit {

class RefinedWideSolver {
 public:
  /// Borrows the rows.
  RefinedWideSolver(const WideRows& rows, const Workers& workers);

  /// Whether the rows are finite and clearly independent. Nothing else may be called if not.
  [[nodiscard]] bool usable() const { return usable_; }

  [[nodiscard]] Index rank() const { return rows_->count() - Index{rows_->intercept}; }
  [[nodiscard]] static bool spans_constant() { return true; }

  /// R with RᵀR = K.
  [[nodiscard]] const MatrixXd& root() const { return root_; }

  /// Nothing, if refinement does not converge.
  [[nodiscard]] std::optional<WideAnswer<Dd>> solve(double l2, const Workers& workers) const;

  /// Each row's weighted residuals under the fit without its fold; nothing, if float64 cannot tell
  /// them. Fold f holds the rows from bounds[f] up to bounds[f + 1].
  [[nodiscard]] std::optional<MatrixXd> held_out(double l2, std::span<const Index> bounds,
                                                 const Workers& workers) const;

 private:
  void read(const Workers& workers);
  [[nodiscard]] MatrixXd row_products(const Workers& workers) const;
  [[nodiscard]] double rounding() const;
  [[nodiscard]] MatrixXd penalised(double l2) const;

  /// Sets x = Cᵀ·a, and returns C·x, without centring.
  Matrix<Dd> sweep(const Matrix<Dd>& a, Matrix<Dd>& x, const Workers& workers) const;

  /// Adds to x what a small change in the multipliers does, for which float64 is enough.
  void correct(const MatrixXd& change, Matrix<Dd>& x, const Workers& workers) const;

  const WideRows* rows_;
  MatrixXd high_;  // padded rows × columns, the terms in the units of C
  MatrixXd low_;   // empty if all are zero
  VectorXd norms_;
  Matrix<Dd> roots_;
  Matrix<Dd> y_;
  double size_ = 0;   // of K before it was centred
  double least_ = 0;  // about its least eigenvalue afterwards
  MatrixXd kernel_;   // K, made regular along the root weights
  Eigen::LLT<MatrixXd> factor_;
  MatrixXd root_;
  bool usable_ = false;
};

}  // namespace gramfit
