#include "gramfit/solve/wide_exact.h"

#include "gramfit/gram/exact_sums.h"
#include "gramfit/solve/error.h"
#include "gramfit/solve/least_norm.h"

namespace gramfit {
namespace {

/// With at most this distortion, each step with a double-double factor gains 14 digits, and kSteps
/// of them pass what is negligible.
constexpr double kMostDistortion = 1e-14;
constexpr int kSteps = 6;

VectorXd column_norms(const Matrix<Big>& matrix) {
  return matrix.cast<double>().colwise().stableNorm();
}

}  // namespace

ExactWideSolver::ExactWideSolver(const WideRows& rows, const Workers& workers)
    : rows_(&rows), variables_(rows.count(), rows.basis.columns()) {
  const Index count = rows.count();
  const Design design(*rows.table, rows.basis);
  design.read(rows.rows(), variables_);
  roots_ = variables_.high.topLeftCorner(count, 1).cast<Big>();
  y_ = Matrix<Big>::NullaryExpr(count, rows.basis.targets(), [&](Index i, Index k) {
    const Index j = rows.terms() + k;
    return roots_(i, 0) * Dd(variables_.high(i, j), variables_.low(i, j));
  });
  Tile<double> tile(kRowGroup, design.columns());
  norms_.setZero(design.columns());
  for (Index first = 0; first < count; first += kRowGroup) {
    design.fill(rows.rows().slice(first, kRowGroup), tile);
    norms_ += tile.high.topRows(tile.rows).colwise().squaredNorm();
  }
  norms_ = norms_.cwiseSqrt();
  sum_kernel(workers);

  // K cannot tell one term's rounding from another term's values, if their units are far apart. So
  // a dependence within the rounding of all terms together must also hold for each by itself.
  const VectorXd errors =
      rows.rounding_errors(measure_rounding(*rows.table, rows.rows(), workers).units, norms_);
  const VectorXd shares = roots_.cast<double>() / norms_[0];
  inverse_ = invert(kernel_, {errors.stableNorm() * shares}, null_, workers);
  if (null_.cols() > 0 && errors.any()) {
    const Matrix<Big> generic = Matrix<Big>::NullaryExpr(null_.cols(), 1, [&](Index c, Index) {
      return generic_factor(c) / std::sqrt(combined_square(null_.col(c), shares));
    });
    const ArrayXd left = transposed_product(times(null_, generic), workers).cast<double>();
    const double most = kSignificance * std::sqrt(null_.cols());
    const ArrayXd least = ArrayXd::NullaryExpr(
        left.size(), [&](Index t) { return scaled(kUnit * norms_[t], rows.units[t]); });
    if ((left.abs() > most * (errors.array() + least)).any()) {
      inverse_ = invert(kernel_, {VectorXd::Zero(count)}, null_, workers);
    }
  }
  const auto in_float64 = [&]<class Scalar>(const Sums<Scalar>& sums) -> MatrixXd {
    return cholesky_root(sums, workers).template cast<double>();
  };
  root_ = inverse_.exact.size() > 0 ? in_float64(kernel_) : in_float64(kernel_.as_exact<Dd>());
  if (rows.intercept) root_ -= (root_ * shares) * shares.transpose();
}

Big ExactWideSolver::entry(Index i, Index term) const {
  const Terms& terms = *rows_->basis.terms;
  const auto last_factor = [&](Index t) {
    return Big(
        Dd(variables_.high(i, 1 + terms[t].feature), variables_.low(i, 1 + terms[t].feature)));
  };
  Big value = last_factor(term);
  for (Index t = terms[term].parent; t > 0; t = terms[t].parent) value *= last_factor(t);
  return scaled(value, rows_->units[term]);
}

Matrix<Big> ExactWideSolver::transposed_product(const Matrix<Big>& a,
                                                const Workers& workers) const {
  const Matrix<Big> weighted = roots_.col(0).asDiagonal() * a;
  Matrix<Big> x(rows_->terms(), a.cols());
  const double cycles = kCycles<Big> * static_cast<double>(x.size() * a.rows());
  for_each_task(workers.for_cycles(cycles), x.rows() - 1, [&](Index task) {
    for (Index i = 0; i < a.rows(); ++i) {
      const Big value = entry(i, 1 + task);
      for (Index k = 0; k < a.cols(); ++k) x(1 + task, k) += value * weighted(i, k);
    }
  });
  return x;
}

/// Takes out of each column its part along the root weights, and returns those multiples.
void ExactWideSolver::sum_kernel(const Workers& workers) {
  const Index count = rows_->count();
  const auto slab = [&](Index first, Index height, const Workers& within) {
    std::vector<Digits> columns(count);
    for_each_task(within, count, [&](Index i) {
      Eigen::ArrayXXd parts = Eigen::ArrayXXd::Zero(height, Big::kParts);
      Index used = 1;
      for (Index t = 0; t < height; ++t) {
        Big value = entry(i, 1 + first + t);
        for (Index part = 0; part < Big::kParts && !is_zero(value); used = std::max(used, ++part)) {
          parts(t, part) = value.peel();
        }
      }
      columns[i] = Digits(parts.leftCols(used));
    });
    return columns;
  };
  kernel_ = exact_sums(rows_->terms() - 1, count, count, slab, workers);
  Matrix<Big>& k = kernel_.products;
  k = roots_.col(0).asDiagonal() * k * roots_.col(0).asDiagonal();
  pull_ = times(k, roots_);
  kernel_.noise = kLeastNoise<Big> * kernel_.norms();
  if (!rows_->intercept) return;

  // K ← P·K·P + size·(I − P), where P projects the root weights out
  const Big per_weight = 1.0 / inner(roots_, roots_)(0, 0);
  const double uncentred = kernel_.norms().squaredNorm();
  const Big middle = inner(roots_, pull_)(0, 0) * per_weight;
  const double size = std::max(rounded(k.trace() - middle), kUnit * uncentred) / count;
  const Matrix<Big> half =
      (pull_ - roots_ * scaled(middle + (size > 0 ? size : 1), -1)) * per_weight;
  for (Index j = 0; j < count; ++j) {
    add_multiple(&k(0, j), -half(j, 0), roots_.data(), count);
    add_multiple(&k(0, j), -roots_(j, 0), half.data(), count);
  }
  kernel_.noise += kLeastNoise<Big> * std::sqrt(uncentred) / norms_[0] * roots_.cast<double>();
}

VectorXd ExactWideSolver::Inverse::refine(const Matrix<Big>& k, const Matrix<Big>& y,
                                          Matrix<Big>& x) const {
  Matrix<Big> before;
  for (int step = 0; step < (exact.size() > 0 ? 2 : kSteps); ++step) {
    Matrix<Big> gradient = times(k, x);
    if (y.size() > 0) gradient -= y;
    before = x;
    exact.size() > 0 ? newton_step(exact, gradient, x) : newton_step(rough, gradient, x);
    const ArrayXd change = column_norms(x - before);
    if ((change <= square(kNegligible) * column_norms(x).array()).all()) break;
  }
  return column_norms(x - before) + kSignificance * kBigUnit * column_norms(x);
}

auto ExactWideSolver::invert(const Sums<Big>& sums, const Tolerance& tolerance, Matrix<Big>& null,
                             const Workers& workers) -> Inverse {
  const Sums<Dd> rough_sums = sums.as_exact<Dd>();
  Factor<Dd> rough = rank_factor(rough_sums, tolerance, workers);
  if (rough.variances().cwiseProduct(rough_sums.noise.cwiseAbs2()).maxCoeff() <= kMostDistortion) {
    Inverse inverse{.rough = std::move(rough.w)};
    null = rough.null.cast<Big>();
    inverse.refine(sums.products, {}, null);
    const Matrix<Big> images = times(sums.products, null);
    const VectorXd floor = kNegligible * sums.norms();
    bool holds = true;
    for (Index c = 0; c < null.cols() && holds; ++c) {
      holds = rounded(dot(&null(0, c), &images(0, c), null.rows())) <=
              rough.allowed[c] + combined_square(null.col(c), floor);
    }
    if (holds) return inverse;
  }
  Factor<Big> factor = rank_factor(sums, tolerance, workers);
  null = std::move(factor.null);
  return {.exact = std::move(factor.w)};
}

Sums<Big> ExactWideSolver::penalised(double l2) const {
  Sums<Big> sums = kernel_;
  sums.products.diagonal().array() += rows_->ridge<Big>(l2);
  // In double-double, as the sums will be, the penalty may not overflow.
  const int exponent = normalising_exponent(rounded(square_root(sums.products(0, 0))));
  sums.products *= scaled(Big(1.0), 2 * exponent);
  sums.noise = sums.noise * scaled(1.0, exponent) + kLeastNoise<Big> * sums.norms();
  return sums;
}

bool ExactWideSolver::spans_constant() const {
  const ArrayXd overlaps = inner(null_, roots_).cast<double>();
  return (overlaps.abs() <= kSignificance * kUnit * norms_[0] * column_norms(null_).array()).all();
}

WideAnswer<Big> ExactWideSolver::solve(double l2, const Workers& workers) const {
  Matrix<Big> y = y_;
  const Matrix<Big> means = rows_->centre(roots_, y);
  Matrix<Big> a(y.rows(), y.cols());
  WideAnswer<Big> answer{.norms = norms_};
  Matrix<Big> lost;  // not empty if the penalty is too small to show: its limit is the least norm
  Big scale = 1.0;   // of the multipliers a, which a huge penalty takes below the range of float64
  if (l2 > 0) {
    const Sums<Big> sums = penalised(l2);
    const Inverse inverse = invert(sums, {VectorXd::Zero(y.rows())}, lost, workers);
    scale = sums.products(0, 0) / (kernel_.products(0, 0) + rows_->ridge<Big>(l2));
    answer.step = inverse.refine(sums.products, y, a) * rounded(scale);
    answer.residuals = a * (scale * rows_->ridge<Big>(l2));
  }
  if (l2 == 0 || lost.cols() > 0) {
    Matrix<Big> reachable = y;
    project_out(null_, 0, y.rows(), reachable);
    a.setZero();
    scale = 1.0;
    answer.step = inverse_.refine(kernel_.products, reachable, a);
    answer.residuals = y - reachable;
  }
  rows_->centre(roots_, a);
  answer.x = transposed_product(a, workers) * scale;
  if (rows_->intercept)
    answer.x.row(0) = means - inner(pull_, a) * scale / inner(roots_, roots_)(0, 0);
  return answer;
}

MatrixXd ExactWideSolver::leave_one_out(double l2, const Workers& workers) const {
  Matrix<Big> y = y_;
  rows_->centre(roots_, y);
  Matrix<Big> lost;
  const Inverse inverse = invert(penalised(l2), {VectorXd::Zero(y.rows())}, lost, workers);
  if (lost.cols() > 0) return MatrixXd::Constant(y.rows(), y.cols(), kInfinity);
  Matrix<Big> w = inverse.exact.size() > 0 ? inverse.exact : inverse.rough.cast<Big>();
  rows_->centre(roots_, w);
  const ArrayXd diagonal = w.cast<double>().rowwise().squaredNorm();
  return times(w, inner(w, y)).cast<double>().array().colwise() / diagonal;
}

}  // namespace gramfit
