// More terms than rows: the same method, on the rows' cross-products.
//
// With C the centred design in the user's units and K = C·Cᵀ, the coefficients are Cᵀ·a, where the
// multipliers a solve (K + l2·I)·a = y. A float64 factor of K serves if the rows are clearly
// independent; refinement against the rows then finds the digits. Else K is summed exactly.
#pragma once

#include <span>

#include "gramfit/solve/solution.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// The design is held whole, at 8 to 16 bytes an entry.
inline constexpr Index kMaxWideEntries = 200'000'000;

/// Up to 64 terms the usual way is quick, and can name the dependent columns. Only it can hold
/// some terms' coefficients at 0.
inline bool is_wide(Index rows, const Terms& terms) {
  return terms.size() > 64 && terms.size() > rows + 1 && terms.complete();
}

/// The rows with weight, and what is known of them before any penalty is. Borrows the table.
struct WideRows {
  WideRows(const Table& table, Rows all, const std::shared_ptr<const Terms>& terms, bool intercept,
           const Workers& workers);

  [[nodiscard]] Index count() const { return std::ssize(order); }
  [[nodiscard]] Index terms() const { return basis.terms->size(); }
  [[nodiscard]] Rows rows() const {
    return consecutive ? Rows{order.front(), count()} : Rows{0, count(), order.data()};
  }

  /// With an intercept, takes out of each column its part along the root weights. Returns those
  /// multiples.
  template <class Scalar>
  Matrix<Scalar> centre(const Matrix<Scalar>& roots, Matrix<Scalar>& columns) const {
    if (!intercept) return Matrix<Scalar>::Zero(1, columns.cols());
    const Matrix<Scalar> means = inner(roots, columns) / inner(roots, roots)(0, 0);
    columns -= times(roots, means);
    return means;
  }

  /// The penalty in the units of K.
  template <class Scalar>
  [[nodiscard]] Scalar ridge(double l2) const {
    return scaled(Scalar(l2), 2 * (unit_exponent + basis.weight_exponent));
  }

  /// The norm of each term's rounding errors in the units of C, given each feature's
  /// Field::rounding() and the norms of the basis's columns.
  [[nodiscard]] VectorXd rounding_errors(const VectorXd& rounding, const VectorXd& norms) const;

  const Table* table;
  bool intercept;
  std::vector<Index> order;
  bool consecutive = false;  ///< whether those rows are, which makes them quicker to read
  Basis basis;
  int unit_exponent;       ///< C is in the user's units times 2 to this
  std::vector<int> units;  ///< the powers of two that take the basis's terms to C
};

/// What either way of solving finds.
template <class Scalar>
struct WideAnswer {
  Matrix<Scalar> x;          ///< Cᵀ·a; row 0 is the basis's constant
  Matrix<Scalar> residuals;  ///< rows × targets
  VectorXd norms;            ///< of the basis's columns
  VectorXd step;             ///< per target, the norm of the correction that a still lacks
};

class RefinedWideSolver;
class ExactWideSolver;

/// Solves for any number of ridge penalties. Borrows the table.
class WideSolver {
 public:
  /// Throws BadValue, and std::length_error beyond the limits.
  WideSolver(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
             bool intercept, const Workers& workers);
  WideSolver(const WideSolver&) = delete;  // its solvers borrow its rows
  WideSolver& operator=(const WideSolver&) = delete;
  ~WideSolver();

  Solution solve(double l2, const Workers& workers);

  /// For a penalty above 0, √w·r under the fit without the row, for each target and each of the
  /// table's rows.
  MatrixXd leave_one_out(double l2, Index table_rows, const Workers& workers);

  /// The same under the fit without each row's fold, for the rows with weight, which `bounds` cuts
  /// into folds. Nothing, if float64 cannot tell them.
  [[nodiscard]] std::optional<MatrixXd> held_out(double l2, std::span<const Index> bounds,
                                                 const Workers& workers) const;

 private:
  [[nodiscard]] MatrixXd in_target_units(MatrixXd residuals) const;
  ExactWideSolver& exact(const Workers& workers);

  template <class Scalar, class Solver>
  Solution finish(const Solver& solver, WideAnswer<Scalar> answer) const;

  WideRows rows_;
  std::shared_ptr<const Gram> targets_;
  std::unique_ptr<RefinedWideSolver> refined_;
  std::unique_ptr<ExactWideSolver> exact_;
};

}  // namespace gramfit
