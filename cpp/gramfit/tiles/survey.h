// Looking over the data: to choose a basis, and to find what cannot be fitted.
#pragma once

#include <span>

#include "gramfit/base/parallel.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// Fills `picks` with rows spread over all of `rows`, at uneven steps that no period can match.
Rows spread_sample(Rows rows, std::span<Index> picks);

/// A basis that centres these rows on their weighted mean and scales them to about 1. Values that
/// are not finite give some harmless basis, and show later in the sums.
Basis survey(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
             const Workers& workers);

/// survey() of a few dozen rows, or about as many as there are features.
Basis pilot_survey(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms);

/// Throws BadValue for the first negative or non-finite weight, or non-finite value with weight.
void check_values(const Table& table, Rows rows, const Workers& workers);

/// Clears keep[i] for each row that holds a NaN.
void mark_missing(const Table& table, bool* keep, const Workers& workers);

}  // namespace gramfit
