// The Gram matrix: all that least squares needs to know of the rows.
#pragma once

#include <optional>

#include "gramfit/base/parallel.h"
#include "gramfit/tiles/basis.h"

namespace gramfit {

/// A Gram of this many terms takes 1.6 GB, and solving it up to three times that.
inline constexpr Index kMaxGramTerms = 10'000;

/// Throws std::length_error beyond that.
void check_gram_size(Index terms, Index targets);

/// Throws std::domain_error if `live`, the number of rows with weight, is 0.
void require_rows(Index live);

struct Gram {
  Basis basis;

  /// If set, the columns summed are the basis's times this unit upper triangular map, which has
  /// taken out what nearly cancels. It never mixes one target into another.
  std::optional<Sparse> mixing;

  Matrix<Dd> sums;
  Index rows = 0;          ///< those with weight
  double log_weights = 0;  ///< Σ log w over them, for the likelihood

  /// Per feature, the relative error that its storage type allows.
  VectorXd rounding;

  /// Entry (i, j) of the sums errs by about noise[i]·noise[j].
  VectorXd noise;

  /// Whether that noise is double-double's.
  bool precise = false;

  /// What float64 sums that were merged into these may add to any answer's relative error.
  double inherited_error = 0;

  [[nodiscard]] Index terms() const { return basis.terms->size(); }

  /// The sums of the basis's own columns.
  [[nodiscard]] Matrix<Dd> unmixed_sums() const;

  /// The norms of the basis's own columns.
  [[nodiscard]] VectorXd unmixed_norms() const;

  /// The same data in a basis of the same terms, without mixing.
  [[nodiscard]] Gram rebased(const Basis& other) const;

  /// The map from coefficients of the unshifted columns to those of the summed ones.
  [[nodiscard]] Sparse from_unshifted() const;

  /// Takes on the powers of two of `other`, which is exact, and returns the map that writes its
  /// columns in the summed ones. `other` may have fewer terms.
  Sparse align(const Basis& other);

  /// Extends the mixing; the sums must then be made again.
  void mix(const Sparse& change) { mixing = mixing ? times(*mixing, change) : change; }

  /// Per fit, √Σw·r² in the target's units; `fits` combines the summed columns.
  [[nodiscard]] VectorXd residual_norms(const Matrix<Dd>& fits) const;

  /// Per target, √Σw·y² in its units, with y taken about its mean or about zero.
  [[nodiscard]] VectorXd target_norms(bool centred) const;

  [[nodiscard]] double total_weight() const {
    return scaled(sums(0, 0).high, -2 * basis.weight_exponent);
  }

 private:
  void rescale(const Basis& other);
};

/// The weighted mean and standard deviation of column j, given unmixed sums.
std::pair<double, double> moments(const Matrix<Dd>& sums, Index j);

/// Zeroes the columns that are nothing but the rounding errors of parts of the given sizes.
void flush_cancelled(Matrix<Dd>& sums, const VectorXd& sizes);

}  // namespace gramfit
