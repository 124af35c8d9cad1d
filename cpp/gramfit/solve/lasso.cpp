#include "gramfit/solve/lasso.h"

#include <numeric>

#include "gramfit/solve/normal_equations.h"
#include "gramfit/tiles/centring.h"
#include "gramfit/tiles/scan.h"
#include "gramfit/tiles/sparse_operator.h"

namespace gramfit {
namespace {

/// A working set starts with this many features, and at most triples in each round.
constexpr Index kFirstWorkingSet = 48;

Field feature_column(const Table& table, Index feature) {
  const Field* field = table.features.data();
  for (; feature >= field->width; ++field) feature -= field->width;
  return field->column(feature);
}

}  // namespace

GramLasso::GramLasso(std::shared_ptr<const Gram> gram, const Objective& objective, MatrixXd start)
    : gram_(std::move(gram)), objective_(objective), start_(std::move(start)) {
  require_rows(gram_->rows);
}

template <class Method>
Solution GramLasso::solve_by(std::optional<Method>& method, double l1, const Workers& workers) {
  if (!method) {
    method.emplace(gram_, objective_);
    if (start_.size() > 0) method->start_from(start_);
  }
  method->set_l2(objective_.l2);
  Solution solution = method->solve(l1, workers);
  start_ = solution.params;
  return solution;
}

Solution GramLasso::solve(double l1, const Workers& workers) {
  Solution solution = solve_by(float64_, l1, workers);
  if (solution.settled() || gram_->precision == Precision::kFloat64) return solution;
  solution = solve_by(double_double_, l1, workers);
  const bool big_affordable =
      gram_->precision == Precision::kCertified &&
      (solution.params.array() != 0).colwise().count().maxCoeff() <= kMaxBigTerms;
  return solution.settled() || !big_affordable ? solution : solve_by(big_, l1, workers);
}

RowLasso::RowLasso(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                   const Objective& objective)
    : table_(table), rows_(rows), terms_(terms), objective_(objective), working_(table) {
  working_.features.clear();
  const bool sparse =
      std::ranges::any_of(table.features, [](const Field& f) { return f.sparse.has_value(); });
  if (has_sparse_block(table)) split_.emplace(table);
  if (!terms->linear() || (sparse && !split_)) choose_all();
}

void RowLasso::choose_all() {
  if (params_.size() > 0) {
    MatrixXd all = MatrixXd::Zero(terms_->size(), params_.cols());
    for (Index c = 1; c < params_.rows(); ++c) all.row(1 + chosen_[c - 1]) = params_.row(c);
    params_ = std::move(all);
  }
  chosen_.resize(terms_->features());
  std::iota(chosen_.begin(), chosen_.end(), 0);
  working_.features = table_.features;
}

void RowLasso::choose(std::span<Index> features) {
  const auto is_dense = [&](Index f) {
    return !split_ || std::ranges::binary_search(split_->variables, f);
  };
  std::ranges::sort(features, {}, [&](Index f) { return std::pair(!is_dense(f), f); });
  const auto dense = std::ranges::count_if(features, is_dense);
  chosen_.insert(chosen_.end(), features.begin(), features.end());
  for (const Index f : features.first(dense))
    working_.features.push_back(feature_column(table_, f));
  if (dense == std::ssize(features)) return;
  working_.features.push_back(copies_.emplace_back(*split_, features.subspan(dense)).field());
}

void RowLasso::sum(const Workers& workers) {
  const auto terms = has_all() ? terms_ : Terms::linear(std::ssize(chosen_));
  try {
    passes_.emplace(working_, rows_, terms, workers);
  } catch (const BadValue&) {  // whose column is one of the working table
    check_values(table_, rows_, workers);
    throw;
  }
  if (params_.size() > 0)
    params_.conservativeResizeLike(MatrixXd::Zero(terms->size(), params_.cols()));
  lasso_.emplace(passes_->gram, objective_, params_);
}

Solution RowLasso::solve_chosen(double l1, const Workers& workers) {
  while (true) {
    lasso_->set_l2(objective_.l2);
    Solution solution = lasso_->solve(l1, workers);
    params_ = solution.params;
    if (solution.settled() || !passes_->refine()) {
      solution.centred = objective_.intercept || terms_->size() > solution.rows;
      solution.total_norms = solution.totals(solution.centred);
      solution.gram.reset();
      return solution;
    }
    lasso_.emplace(passes_->gram, objective_, params_);
  }
}

/// The same fit, with coefficients of 0 for the other features.
Solution RowLasso::expanded(Solution part) {
  std::vector<Index> terms{0};
  for (Index c = 0; c < std::ssize(chosen_); ++c) {
    basis_.axes[chosen_[c]] = part.basis.axes[c];
    terms.push_back(1 + chosen_[c]);
  }
  std::ranges::copy(std::span(part.basis.axes).last(basis_.targets()),
                    basis_.axes.end() - basis_.targets());
  basis_.weight_exponent = part.basis.weight_exponent;
  const auto spread = [&]<class Scalar>(Matrix<Scalar>& values) {
    Matrix<Scalar> all = Matrix<Scalar>::Zero(terms_->size(), values.cols());
    all(terms, Eigen::indexing::all) = values;
    values = std::move(all);
  };
  spread(part.params);
  spread(part.fit.values);
  if (part.fit.needs_big()) spread(part.fit.exact);
  part.basis = basis_;
  return part;
}

/// Each column's products with the residuals, and then its sum of squares.
MatrixXd RowLasso::dense_pulls(const MatrixXd& coef, const Workers& workers) const {
  const Index targets = basis_.targets();
  const Design design(table_, basis_);
  std::vector<Index> fitted{0};
  for (const Index f : chosen_) {
    if (coef.row(1 + f).any()) fitted.push_back(1 + f);
  }
  const RowBlocks blocks(rows_, design.columns());
  Reduction<MatrixXd> total(blocks.count());
  const auto cycles = static_cast<double>(rows_.count * design.columns() * (1 + targets));
  share(workers.for_cycles(cycles), blocks.count(), [&](Tasks& tasks) {
    Tile<double> tile(blocks.capacity(), design.columns());
    MatrixXd residuals;
    while (tasks.next()) {
      MatrixXd sums = MatrixXd::Zero(design.columns(), targets + 1);
      blocks.each_tile(tasks.index(), [&](Rows rows) {
        design.fill(rows, tile);
        const auto z = tile.high.topRows(tile.padded);
        residuals = z.rightCols(targets);
        for (Index k = 0; k < targets; ++k) {
          for (const Index t : fitted)
            add_multiple(&residuals(0, k), -coef(t, k), &tile.high(0, t), z.rows());
        }
        sums.leftCols(targets).noalias() += z.transpose() * residuals;
        sums.col(targets) += z.colwise().squaredNorm();
      });
      total.add(tasks.index(), std::move(sums), [](MatrixXd& a, const MatrixXd& b) { a += b; });
    }
  });
  return total.take();
}

/// The same in a basis that does not shift the sparse features.
MatrixXd RowLasso::sparse_pulls(const Basis& basis, MatrixXd coef, const Workers& workers) {
  const SparseOperator design(table_, rows_, basis);
  const std::vector<int> exponents = basis.column_exponents();
  const ArrayXd scales = ArrayXd::NullaryExpr(
      basis.columns(), [&](Index j) { return scaled(1.0, exponents[j] + basis.weight_exponent); });
  if (sparse_norms_.size() == 0) {
    sparse_norms_ = design.moments(workers).col(1).cast<double>().array().sqrt() / scales;
  }
  for (const Index f : chosen_) {
    coef.row(0) -= (basis_.axes[f].offset() - basis.axes[f].offset()) * coef.row(1 + f);
  }
  MatrixXd sums = MatrixXd::Zero(basis.columns(), coef.cols() + 1);
  for (Index k = 0; k < coef.cols(); ++k) {
    sums.col(k).head(coef.rows()) = design.pull<double>(coef.col(k), k, workers).head(coef.rows());
  }
  sums.col(coef.cols()) = (sparse_norms_.array() * scales).square();
  return sums;
}

/// For each term, the most that Σw·x·r can be in size for any target, rounding allowed for. It is
/// the penalty at which that term would enter.
VectorXd RowLasso::pulls(const Solution& solution, const Workers& workers) {
  constexpr double kSumError = 1e-13;  // of a float64 sum of products, relative to the norms
  const Index terms = terms_->size();
  const Index targets = basis_.targets();
  const MatrixXd coef = solution.fit.values.cast<double>();
  const Basis basis = split_ ? split_->unshifted(basis_) : basis_;
  const MatrixXd sums = split_ ? sparse_pulls(basis, coef, workers) : dense_pulls(coef, workers);
  if (!sums.allFinite()) check_values(table_, rows_, workers);
  const VectorXd norms = sums.col(targets).cwiseSqrt();
  VectorXd result = VectorXd::Zero(terms);
  for (Index k = 0; k < targets; ++k) {
    const double error =
        kSumError * (coef.col(k).cwiseAbs().dot(norms.head(terms)) + norms[terms + k]);
    for (Index t = 1; t < terms; ++t) {
      const Basis::Axis& axis = basis.axes[t - 1];
      const double offset = objective_.intercept ? 0 : axis.offset();
      const double product = sums(t, k) + offset * sums(0, k);
      const double most = (objective_.positive ? product : std::abs(product)) +
                          error * (norms[t] + std::abs(offset) * norms[0]);
      const int exponent = axis.exponent + basis_.weight_exponent + basis_.target_exponent(k);
      result[t] = std::isfinite(most) ? std::max(result[t], scaled(most, -exponent)) : kInfinity;
    }
  }
  return result;
}

Solution RowLasso::solve(double l1, const Workers& workers) {
  if (!passes_) sum(workers);
  while (!has_all()) {
    if (!basis_.terms) basis_ = sampled_basis(table_, rows_, terms_, workers);
    const Solution solution = expanded(solve_chosen(l1, workers));
    VectorXd pull = pulls(solution, workers).tail(terms_->features());
    pull(chosen_).setConstant(-1);
    const Index entering = (pull.array() > l1).count();
    if (entering == 0) return solution;

    // Those that are nearly in come along, since they may be next.
    const Index size = std::ssize(chosen_);
    const Index added = std::clamp(2 * entering, std::max(kFirstWorkingSet, size / 2),
                                   std::max(kFirstWorkingSet, 2 * size));
    if (4 * (size + added) > 3 * pull.size()) {
      choose_all();
    } else {
      std::vector<Index> order(pull.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::partial_sort(order, order.begin() + added, {},
                                [&](Index f) { return std::pair(-pull[f], f); });
      choose(std::span(order).first(added));
    }
    sum(workers);
  }
  return solve_chosen(l1, workers);
}

}  // namespace gramfit
