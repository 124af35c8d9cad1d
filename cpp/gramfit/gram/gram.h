// The Gram matrix: all that least squares needs to know of the rows.
#pragma once

#include <optional>

#include "gramfit/gram/rounding.h"
#include "gramfit/gram/sums.h"
#include "gramfit/tiles/combination.h"

namespace gramfit {

/// A Gram of this many terms takes 1.6 GB, and solving it up to three times that.
inline constexpr Index kMaxGramTerms = 10'000;

/// Throws std::length_error beyond that many terms, or their square in terms × targets.
void check_gram_size(Index terms, Index targets);

/// Throws std::domain_error if `live`, the number of rows with weight, is 0.
void require_rows(Index live);

enum class Precision : std::uint8_t {
  kFloat64,       ///< the sums of each tile were rounded to float64
  kDoubleDouble,  ///< or to about 30 digits
  kCertified,     ///< the sums are exact, or as good as that for any fit but for `inherited_error`
};

struct Gram {
  Basis basis;
  Sums<Dd> sums;
  Precision precision = Precision::kFloat64;

  /// If not empty, the targets that were summed are their residuals from these coefficients. The
  /// sums of a nearly perfect fit would otherwise cancel.
  Shifted<Dd> baseline;

  /// If set, the sums of the basis's own columns, of which `sums` are a rounded copy.
  std::shared_ptr<const Sums<Big>> exact;

  Index rows = 0;          ///< those with weight
  double log_weights = 0;  ///< Σ log w over them, for the likelihood
  Rounding rounding;

  /// What rounding in the sums, beyond their noise, may add to any answer's relative error.
  double inherited_error = 0;

  [[nodiscard]] Index terms() const { return sums.terms(); }

  [[nodiscard]] double total_weight() const {
    return scaled(sums.products(0, 0).high, -2 * basis.weight_exponent);
  }

  /// About the root mean square of a feature before its shift, at the basis's scale.
  [[nodiscard]] double feature_size(Index f) const {
    const double spread = std::max(sums.diagonal(1 + f).high, 0.0) / sums.diagonal(0).high;
    return std::sqrt(spread) + std::abs(basis.axes[f].offset());
  }

  void set_exact(Sums<Big> big);

  /// The sums of the basis's own columns, without the baseline. Those in Big keep any noise.
  template <class Scalar>
  [[nodiscard]] std::shared_ptr<const Sums<Scalar>> own_sums() const;

  /// The sums of the columns of another basis, which has the same or fewer terms.
  template <class Scalar>
  [[nodiscard]] Sums<Scalar> sums_in(const Basis& other) const;

  /// The norms of the basis's own columns.
  [[nodiscard]] VectorXd norms() const {
    return baseline.size() > 0 ? own_sums<Dd>()->norms() : sums.norms();
  }

  /// Per target, √Σw·y² in its units, with y taken about its mean or about zero.
  [[nodiscard]] VectorXd target_norms(bool centred) const;
};

/// The map that takes `sign` times the baseline's fitted values from the targets.
template <class Scalar>
Sparse<Scalar> baseline_map(const Shifted<Dd>& baseline, double sign) {
  const Index terms = baseline.rows();
  return build_sparse<Scalar>(terms + baseline.cols(), terms + baseline.cols(),
                              [&](Index j, auto emit) {
                                for (Index t = 0; t < terms && j >= terms; ++t) {
                                  emit(t, baseline(t, j - terms) * -sign);
                                }
                                emit(j, 1.0);
                              });
}

/// Roots of sums of squares, one for each target of a basis, in the user's units.
template <class Scalar>
VectorXd norms_in_user_units(const Basis& basis, const Vector<Scalar>& squares) {
  return VectorXd::NullaryExpr(squares.size(), [&](Index k) {
    return scaled(std::sqrt(std::max(rounded(squares[k]), 0.0)), -basis.target_exponent(k));
  });
}

/// Measures fits that were made in one basis on the rows of a Gram. Borrows both.
class ResidualMeter {
 public:
  ResidualMeter(const Gram& gram, const Basis& basis)
      : gram_(&gram), basis_(&basis), sums_(gram.sums_in<Dd>(basis)) {}

  /// Per target, √Σw·r² in the user's units.
  VectorXd operator()(const Combination& fit);

 private:
  const Gram* gram_;
  const Basis* basis_;
  Sums<Dd> sums_;
  std::optional<Sums<Big>> exact_;  // made when first needed
};

}  // namespace gramfit
