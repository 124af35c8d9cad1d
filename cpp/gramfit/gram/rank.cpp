#include "gramfit/gram/rank.h"

#include <numbers>

namespace gramfit {
namespace {

/// The squared size of column j's combination in an eliminated matrix, if nothing cancelled.
template <class Scalar>
double combined_square(const Matrix<Scalar>& eliminated, Index j, const VectorXd& sizes) {
  return square(sizes[j]) + gramfit::combined_square(eliminated.col(j).head(j), sizes);
}

}  // namespace

Tolerance Tolerance::of(const Gram& gram) {
  const Terms& terms = *gram.basis.terms;
  const Rounding& rounding = gram.rounding;
  Tolerance tolerance{VectorXd::Zero(gram.sums.columns())};
  if (rounding.units.size() == 0 || terms.features() == 0) return tolerance;
  const auto squares = [&](Index t) { return std::max(gram.sums.products(t, t).high, 0.0); };
  // Rows that dwarf the rest, by value or by weight, are fitted whatever their rounding, and hide
  // nothing of the others. So a dependence must also cancel half the digits of a typical row.
  const double half_digits = std::sqrt(rounding.units.head(terms.features()).maxCoeff());
  const auto rows = static_cast<double>(gram.rows);
  const double typical_weight =
      std::exp(gram.log_weights / rows + 2 * gram.basis.weight_exponent * std::numbers::ln2);
  const auto size = [&](Index f) {
    return std::sqrt(squares(1 + f) / squares(0)) + std::abs(gram.basis.axes[f].offset());
  };
  const auto typical = [&](Index f) {
    return std::min(size(f), scaled(rounding.typical_size(f), gram.basis.axes[f].exponent));
  };
  const auto error = [&](Index f) {
    return size(f) > 0 ? scaled(rounding.units[f], std::ilogb(size(f))) : 0;
  };

  VectorXd& errors = tolerance.errors;
  for (Index f = 0; f < terms.features(); ++f) {
    errors[1 + f] = std::min(error(f) * std::sqrt(squares(0)),
                             half_digits * typical(f) * std::sqrt(rows * typical_weight));
  }
  if (!terms.linear()) {
    tolerance.parents.assign(terms.size(), -1);
    tolerance.drops.setZero(terms.size());
  }
  for (Index t = 1 + terms.features(); t < terms.size(); ++t) {
    const auto [parent, f] = terms[t];
    errors[t] = std::sqrt(term_rounding(square(errors[parent]), squares(parent), square(error(f)),
                                        squares(1 + f) / squares(0)));
    tolerance.parents[t] = rounding.resolution > 0 ? -1 : parent;
    tolerance.drops[t] = half_digits * typical(f);
  }
  if (rounding.resolution > 0) errors += rounding.resolution * gram.sums.norms();
  return tolerance;
}

template <class Scalar>
Factor<Scalar> rank_factor(const Sums<Scalar>& sums, const Tolerance& tolerance,
                           const Workers& workers) {
  const Index size = sums.terms();
  Matrix<Scalar> a = sums.products.leftCols(size);
  VectorXd pivots(size);
  VectorXd noise(size);
  VectorXd allowed(size);
  std::vector<Index> independent;
  std::vector<Index> dependent;
  const auto usable = [&](Index j) {
    pivots[j] = std::max(rounded(a(j, j)), 0.0);
    noise[j] = combined_square(a, j, sums.noise);
    allowed[j] = combined_square(a, j, tolerance.errors);
    const Index parent = tolerance.parents.empty() ? -1 : tolerance.parents[j];
    if (std::ranges::binary_search(independent, parent)) {
      allowed[j] = std::min(allowed[j], square(tolerance.drops[j]) * pivots[parent]);
    }
    const bool counts = pivots[j] > std::max(kSignificance * noise[j], allowed[j]);
    (counts ? independent : dependent).push_back(j);
    return counts;
  };
  eliminate(a, usable, workers);

  Factor<Scalar> factor{Matrix<Scalar>::Zero(size, std::ssize(independent)),
                        Matrix<Scalar>::Zero(size, std::ssize(dependent)), pivots(dependent),
                        noise(dependent), allowed(dependent)};
  const auto copy = [&](Index j, const Scalar& scale, Scalar* column) {
    add_multiple(column, scale, a.col(j).data(), j);
    column[j] = scale;
  };
  for (Index c = 0; const Index j : independent) {
    copy(j, Scalar(1.0) / square_root(a(j, j)), factor.w.col(c++).data());
  }
  for (Index c = 0; const Index j : dependent) copy(j, 1.0, factor.null.col(c++).data());
  return factor;
}

template <class Scalar>
Matrix<Scalar> cholesky_root(const Sums<Scalar>& sums, const Workers& workers) {
  const Index size = sums.terms();
  Matrix<Scalar> a = sums.products.leftCols(size);
  std::vector<Index> kept;
  const auto usable = [&](Index j) {
    const bool counts = rounded(a(j, j)) > kSignificance * combined_square(a, j, sums.noise);
    if (counts) kept.push_back(j);
    return counts;
  };
  eliminate(a, usable, workers);
  Matrix<Scalar> root = Matrix<Scalar>::Zero(std::ssize(kept), size);
  for (Index i = 0; const Index j : kept) {
    root.row(i++).tail(size - j) = a.col(j).tail(size - j) * (Scalar(1.0) / square_root(a(j, j)));
  }
  return root;
}

template Factor<Dd> rank_factor(const Sums<Dd>&, const Tolerance&, const Workers&);
template Factor<Big> rank_factor(const Sums<Big>&, const Tolerance&, const Workers&);
template Matrix<Dd> cholesky_root(const Sums<Dd>&, const Workers&);
template Matrix<Big> cholesky_root(const Sums<Big>&, const Workers&);

}  // namespace gramfit
