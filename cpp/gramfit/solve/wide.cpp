#include "gramfit/solve/wide.h"

#include <numeric>
#include <stdexcept>
#include <string>

#include "gramfit/gram/certified.h"
#include "gramfit/solve/error.h"
#include "gramfit/solve/wide_exact.h"
#include "gramfit/solve/wide_refined.h"
#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/scan.h"

namespace gramfit {
namespace {

void check_size(Index rows, Index terms) {
  if (rows <= kMaxGramTerms && rows * terms <= kMaxWideEntries) return;
  throw std::length_error(std::to_string(rows) + " rows of " + std::to_string(terms - 1) +
                          " terms are too many: with more terms than rows, the limits are " +
                          std::to_string(kMaxGramTerms) + " rows and " +
                          std::to_string(kMaxWideEntries) + " rows × terms");
}

}  // namespace

WideRows::WideRows(const Table& table, Rows all, const std::shared_ptr<const Terms>& terms,
                   bool intercept, const Workers& workers)
    : table(&table), intercept(intercept) {
  check_size(all.count, terms->size());
  VectorXd weights = VectorXd::Ones(all.count);
  if (table.weights) table.weights->read(all, Destination::plain(weights.data()));
  for (Index i = 0; i < all.count; ++i) {
    if (weights[i] != 0 && (table.keep == nullptr || table.keep[all[i]])) order.push_back(all[i]);
  }
  require_rows(count());
  consecutive = all.order == nullptr && count() == all.count;
  basis = centred_basis(table, rows(), terms, workers);
  for (Index v = 0; v < basis.variables(); ++v) {
    // The norm is that of the raw coefficients, and only a linear model has the same after a shift.
    // A value that is not shifted also has no low part, so only far-off variables are.
    Basis::Axis& axis = basis.axes[v];
    if (intercept && (terms->linear() || v >= terms->features()) && std::abs(axis.offset()) >= 1)
      continue;
    axis = {0, normalising_exponent(std::abs(axis.shift) + scaled(1.0, -axis.exponent))};
  }
  units = basis.column_exponents();
  units.resize(terms->size());
  unit_exponent = *std::min_element(units.begin() + 1, units.end());
  for (int& unit : units) unit = unit_exponent - unit;
  units[0] = 0;
}

VectorXd WideRows::rounding_errors(const VectorXd& rounding, const VectorXd& norms) const {
  return VectorXd::NullaryExpr(terms(), [&](Index t) {
    if (t == 0) return 0.0;
    const auto [parent, f] = (*basis.terms)[t];
    double relative = rounding[f];
    for (Index rest = parent; rest > 0; rest = (*basis.terms)[rest].parent) {
      relative += rounding[(*basis.terms)[rest].feature];
    }
    return scaled(relative * (norms[t] + std::abs(basis.axes[f].offset()) * norms[0]), units[t]);
  });
}

WideSolver::WideSolver(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                       bool intercept, const Workers& workers)
    : rows_(table, rows, terms, intercept, workers),
      refined_(std::make_unique<RefinedWideSolver>(rows_, workers)) {
  if (!refined_->usable()) {
    refined_.reset();
    check_values(table, rows, workers);
  }
  targets_ = targets_gram(table, rows, workers).shared();
}

WideSolver::~WideSolver() = default;

ExactWideSolver& WideSolver::exact(const Workers& workers) {
  if (!exact_) exact_ = std::make_unique<ExactWideSolver>(rows_, workers);
  return *exact_;
}

/// By Cauchy and Schwarz, a coefficient errs by at most its column's norm times the multipliers'
/// error. There are no standard errors to excuse any of that.
template <class Scalar, class Solver>
Solution WideSolver::finish(const Solver& solver, WideAnswer<Scalar> answer) const {
  const Basis& basis = rows_.basis;
  const Index terms = rows_.terms();
  const VectorXd& norms = answer.norms;
  Shifted<Scalar> shifted(std::move(answer.x));
  for (auto column : shifted.colwise()) {
    for (Index t = 0; t < terms; ++t) column[t] = scaled(column[t], rows_.units[t]);
  }
  ArrayXd unit_errors(terms);  // for an error of 1 in the multipliers
  unit_errors[0] = 0;
  for (Index t = 1; t < terms; ++t) {
    unit_errors[t] = scaled(norms[t], 2 * rows_.units[t]);
    const double offset = basis.terms->linear() ? basis.axes[t - 1].offset() : 0;
    unit_errors[0] += unit_errors[t] * (std::abs(offset) + norms[t] / norms[0]);
  }
  Raw<Scalar> raw(map_coefficients(basis.to_raw<Scalar>(), shifted));
  double worst = 0;
  for (Index k = 0; k < raw.cols(); ++k) {
    for (Index t = rows_.intercept ? 0 : 1; t < terms; ++t) {
      const double error = unit_errors[t] * answer.step[k];
      const double least = kIsBig<Scalar> ? kNegligible * norms[terms + k] / norms[t] : 0;
      const double size = std::abs(rounded(raw(t, k)));
      if (error == 0) continue;
      if (size <= std::min(kSignificance * error, least)) raw(t, k) = 0.0;
      if (const double scale = std::max(size, least); !(error <= worst * scale))
        worst = larger(worst, error / scale);
    }
  }
  Solution solution(basis, std::move(shifted), raw, norms);
  solution.digits = digits_of(worst);
  solution.rows = rows_.count();
  solution.rank = solver.rank();
  solution.centred = rows_.intercept || solver.spans_constant();
  solution.total_norms = targets_->target_norms(solution.centred);
  solution.residual_norms = norms_in_user_units<Scalar>(
      basis, answer.residuals.cwiseProduct(answer.residuals).colwise().sum());
  solution.feature_root = solver.root() * scaled(1.0, -rows_.unit_exponent - basis.weight_exponent);
  return solution;
}

Solution WideSolver::solve(double l2, const Workers& workers) {
  if (refined_) {
    if (auto answer = refined_->solve(l2, workers)) {
      Solution solution = finish(*refined_, std::move(*answer));
      if (solution.settled()) return solution;
    }
  }
  return finish(exact(workers), exact(workers).solve(l2, workers));
}

MatrixXd WideSolver::in_target_units(MatrixXd residuals) const {
  for (Index k = 0; k < residuals.cols(); ++k) {
    residuals.col(k) *= scaled(1.0, -rows_.basis.target_exponent(k));
  }
  return residuals;
}

std::optional<MatrixXd> WideSolver::held_out(double l2, std::span<const Index> bounds,
                                             const Workers& workers) const {
  auto residuals = refined_ ? refined_->held_out(l2, bounds, workers) : std::nullopt;
  return residuals ? std::optional(in_target_units(std::move(*residuals))) : std::nullopt;
}

MatrixXd WideSolver::leave_one_out(double l2, Index table_rows, const Workers& workers) {
  std::vector<Index> bounds(rows_.count() + 1);
  std::iota(bounds.begin(), bounds.end(), 0);
  std::optional<MatrixXd> residuals = held_out(l2, bounds, workers);
  if (!residuals) residuals = in_target_units(exact(workers).leave_one_out(l2, workers));
  MatrixXd all = MatrixXd::Zero(table_rows, residuals->cols());
  all(rows_.order, Eigen::indexing::all) = *residuals;
  return all;
}

}  // namespace gramfit
