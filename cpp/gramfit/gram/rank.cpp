#include "gramfit/gram/rank.h"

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
  if (rounding.inherited.size() > 0) return {rounding.inherited};
  Tolerance tolerance{VectorXd::Zero(gram.sums.columns())};
  if (rounding.units.size() == 0 || terms.features() == 0) return tolerance;
  const auto squares = [&](Index t) { return std::max(gram.sums.products(t, t).high, 0.0); };
  VectorXd& errors = tolerance.errors;
  for (Index t = 1; t < terms.size(); ++t) {
    const auto [parent, f] = terms[t];
    const double size = gram.feature_size(f);
    const double error = size > 0 ? scaled(rounding.units[f], std::ilogb(size)) : 0;
    errors[t] = parent == 0 ? error * std::sqrt(squares(0))
                            : std::sqrt(term_rounding(square(errors[parent]), squares(parent),
                                                      square(error), squares(1 + f) / squares(0)));
  }
  // Errors that the features share add up in full.
  if (rounding.resolution == 0) errors *= kSharedRounding * std::sqrt(terms.features());
  if (rounding.resolution > 0) errors += rounding.resolution * gram.sums.norms();
  return tolerance;
}

template <class Scalar>
Factor<Scalar> rank_factor(const Sums<Scalar>& sums, const Tolerance& tolerance,
                           const Workers& workers, const Tolerance::Sharper<Scalar>& sharper) {
  const Index size = sums.terms();
  Matrix<Scalar> a = sums.products.leftCols(size);
  VectorXd pivots(size);
  VectorXd noise(size);
  VectorXd allowed(size);
  VectorXd column_pivots = VectorXd::Zero(size);
  std::vector<Index> independent;
  std::vector<Index> dependent;
  const auto variance = [&](Index t) {
    double sum = 1 / pivots[t];
    for (const Index k : independent) sum += k > t ? square(rounded(a(t, k))) / pivots[k] : 0;
    return sum;
  };
  const auto usable = [&](Index j) {
    pivots[j] = std::max(rounded(a(j, j)), 0.0);
    noise[j] = combined_square(a, j, sums.noise);
    allowed[j] = combined_square(a, j, tolerance.errors);
    if (sharper && pivots[j] > kSignificance * noise[j] && pivots[j] <= allowed[j]) {
      Matrix<Scalar> combination = Matrix<Scalar>::Zero(size, 1);
      combination.topRows(j) = a.col(j).head(j);
      combination(j, 0) = 1.0;
      allowed[j] = std::min(allowed[j], sharper(combination, j, {column_pivots, variance}));
    }
    const bool counts = pivots[j] > std::max(kSignificance * noise[j], allowed[j]);
    (counts ? independent : dependent).push_back(j);
    if (counts) column_pivots[j] = pivots[j];
    return counts;
  };
  eliminate(a, usable, workers);

  Factor<Scalar> factor{Matrix<Scalar>::Zero(size, std::ssize(independent)),
                        Matrix<Scalar>::Zero(size, std::ssize(dependent)),
                        pivots(dependent),
                        noise(dependent),
                        allowed(dependent),
                        dependent,
                        column_pivots};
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

template Factor<Dd> rank_factor(const Sums<Dd>&, const Tolerance&, const Workers&,
                                const Tolerance::Sharper<Dd>&);
template Factor<Big> rank_factor(const Sums<Big>&, const Tolerance&, const Workers&,
                                 const Tolerance::Sharper<Big>&);
template Matrix<Dd> cholesky_root(const Sums<Dd>&, const Workers&);
template Matrix<Big> cholesky_root(const Sums<Big>&, const Workers&);

}  // namespace gramfit
