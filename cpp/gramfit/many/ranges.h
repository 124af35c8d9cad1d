// Many fits at once, each to a range of rows: groups, or the windows of a rolling fit.
#pragma once

#include <cstdint>
#include <span>

#include "gramfit/solve/coordinates.h"
#include "gramfit/table/table.h"

namespace gramfit {

enum class Status : std::uint8_t { kOk, kTooFewRows, kRankDeficient, kOutOfRange };

/// Range i is rows[starts[i]..ends[i]). Neither list ever falls, and every row has weight.
struct Ranges {
  Rows rows;
  std::span<const Index> starts;
  std::span<const Index> ends;
  Index min_rows = 1;
  const Index* slots = nullptr;  ///< if not null, where each range's results go

  [[nodiscard]] Index size() const { return std::ssize(starts); }
  [[nodiscard]] Index count(Index i) const { return ends[i] - starts[i]; }
  [[nodiscard]] Rows operator[](Index i) const { return rows.slice(starts[i], count(i)); }
  [[nodiscard]] Index slot(Index i) const { return slots != nullptr ? slots[i] : i; }
};

/// The caller's row-major arrays, with one leading index per range. What the rows do not
/// determine is NaN.
struct RangeFits {
  double* params;  ///< terms × targets each, the intercept first
  double* errors;  ///< their standard errors; meaningless with a penalty
  double* r2;      ///< per target
  Status* status;
  /// If not null, zeros that receive what predictions need: each variable's shift; the coefficients
  /// of the terms in the shifted variables, terms × targets; and likewise one combination of those
  /// terms, as Covariance::unknown.
  double* shifts;
  Dd* shifted;
  Dd* unknown;
};

/// Throws BadValue. The objective has at most a ridge penalty.
void fit_ranges(const Table& table, const Ranges& ranges, const std::shared_ptr<const Terms>& terms,
                const Objective& objective, const RangeFits& out, const Workers& workers);

/// Predicts each row by the fit that `codes` names, from the last three of RangeFits.
void predict_ranges(const Table& table, const Index* codes,
                    const std::shared_ptr<const Terms>& terms, const double* shifts,
                    const Dd* shifted, const Dd* unknown, Eigen::Ref<MatrixXd> out,
                    const Workers& workers);

}  // namespace gramfit
