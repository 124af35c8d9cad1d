#include "gramfit/model/restore.h"

#include <stdexcept>
#include <string>

namespace gramfit {
namespace {

/// A little beyond the exponents that normalising_exponent() gives.
constexpr int kWidestStoredExponent = 1100;

/// What format 1's rank rule allowed any column, with room for the noise of its sums.
constexpr double kFormat1Resolution = 0x1p-48;

bool has_shape(const auto& matrix, Index rows, Index columns) {
  return matrix.rows() == rows && matrix.cols() == columns;
}

bool is_size(const VectorXd& values) { return values.allFinite() && (values.array() >= 0).all(); }

void check(const Basis& basis) {
  const auto in_range = [](int e) {
    return e >= -kWidestStoredExponent && e <= kWidestStoredExponent;
  };
  require_intact(basis.targets() > 0, "the number of variables");
  require_intact(in_range(basis.weight_exponent), "the scale of the weights");
  for (const Basis::Axis& axis : basis.axes) {
    require_intact(in_range(axis.exponent) && std::isfinite(axis.offset()), "a shift or a scale");
  }
}

template <class Scalar>
void check(const Sums<Scalar>& sums, const Basis& basis) {
  require_intact(has_shape(sums.products, basis.terms->size(), basis.columns()) &&
                     sums.targets() == basis.targets() && sums.noise.size() == basis.columns(),
                 "the shape of the sums");
  require_intact(is_size(sums.noise) && rounded(sums.products(0, 0)) > 0,
                 "the sums' weight or noise");
}

/// `columns` is −1 where any number will do.
void check(const Combination& combination, Index terms, Index columns) {
  const Index width = columns < 0 ? combination.values.cols() : columns;
  require_intact(has_shape(combination.values, terms, width) &&
                     (!combination.needs_big() || has_shape(combination.exact, terms, width)),
                 "the shape of the coefficients");
}

void check(const std::vector<Index>& undetermined, Index terms) {
  for (const Index t : undetermined) require_intact(t >= 0 && t < terms, "an undetermined term");
}

}  // namespace

void require_intact(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(std::string(what) + " cannot be right");
}

void complete_restored(Gram& gram) {
  const Basis& basis = gram.basis;
  check(basis);
  if (gram.exact) {
    check(*gram.exact, basis);
    gram.set_exact(*gram.exact);
  }
  check(gram.sums, basis);
  require_intact(gram.precision <= Precision::kCertified, "the precision");
  require_intact(
      gram.baseline.size() == 0 || has_shape(gram.baseline, gram.terms(), basis.targets()),
      "the shape of the baseline");
  require_intact(gram.rows > 0 && gram.rows < Index{1} << 53 && std::isfinite(gram.log_weights),
                 "the number of rows, or their weights");
  require_intact(gram.inherited_error >= 0, "the inherited error");
  const Rounding& rounding = gram.rounding;
  const auto per_feature = [&](Index size) { return size == 0 || size >= basis.terms->features(); };
  require_intact(
      per_feature(rounding.units.size()) && is_size(rounding.units) &&
          (rounding.nonzeros.size() == 0 || rounding.nonzeros.size() == rounding.units.size()) &&
          rounding.log_sizes.size() == rounding.nonzeros.size() && rounding.resolution >= 0,
      "the features' rounding");
  require_intact(rounding.inherited.size() == 0 ||
                     (rounding.inherited.size() == basis.columns() && is_size(rounding.inherited)),
                 "the columns' rounding");
}

void complete_restored(const Solution& solution) {
  check(solution.basis);
  const Index terms = solution.basis.terms->size();
  const Index targets = solution.basis.targets();
  check(solution.fit, terms, targets);
  check(solution.undetermined, terms);
  require_intact(has_shape(solution.params, terms, targets), "the shape of the parameters");
  const Index known = solution.residual_norms.size();
  require_intact((known == targets || (known == 0 && !solution.gram)) &&
                     (solution.gram || solution.total_norms.size() == known),
                 "the number of residual sums");
  require_intact(solution.rows >= 0 && solution.rank >= -1 && solution.rank < terms,
                 "the rank or the rows");
  require_intact(!solution.gram || solution.gram->basis.targets() == targets,
                 "the targets of the sums");
}

void complete_restored(const Covariance& covariance) {
  check(covariance.basis);
  const Index terms = covariance.basis.terms->size();
  check(covariance.root, terms, -1);
  if (covariance.unknown.values.size() > 0) check(covariance.unknown, terms, -1);
  check(covariance.undetermined, terms);
}

void upgrade_format_1(Gram& gram, const Matrix<Dd>& sums, const VectorXd& noise,
                      const Matrix<Dd>& mixing, bool precise) {
  check(gram.basis);
  const Index terms = gram.basis.terms->size();
  const Index columns = gram.basis.columns();
  require_intact(has_shape(sums, columns, columns) && noise.size() == columns &&
                     (mixing.size() == 0 || has_shape(mixing, columns, columns)),
                 "the shape of the sums");
  gram.sums = {sums.topRows(terms), sums.diagonal().tail(columns - terms), noise};
  gram.precision = precise ? Precision::kDoubleDouble : Precision::kFloat64;
  gram.rounding.resolution = kFormat1Resolution;
  if (mixing.size() == 0) return;
  if (!precise) {  // only the targets were mixed
    gram.baseline = Shifted<Dd>(-mixing.topRightCorner(terms, columns - terms));
    return;
  }
  Vector<Big> x(columns);
  const auto inverse = build_sparse<Big>(columns, columns, [&](Index j, auto emit) {
    x = Vector<Big>::Unit(columns, j);
    for (Index k = j; k > 0; --k) {
      for (Index i = 0; i < std::min(k, terms) && !is_zero(x[k]); ++i) x[i] -= x[k] * mixing(i, k);
    }
    for (Index k = 0; k <= j; ++k) emit(k, x[k]);
  });
  gram.set_exact(gram.sums.as_exact<Big>().transformed(inverse));
}

}  // namespace gramfit
