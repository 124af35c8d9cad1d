// Choosing the shifts and scales of a basis from the data.
#pragma once

#include <span>

#include "gramfit/base/parallel.h"
#include "gramfit/tiles/design.h"

namespace gramfit {

/// Fills `picks` with rows spread over all of `rows`, at uneven steps that no period can match.
Rows spread_sample(Rows rows, std::span<Index> picks);

/// A basis that centres these rows on their weighted mean and scales them to about 1. Values that
/// are not finite give some harmless basis, and show later in the sums.
Basis centred_basis(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                    const Workers& workers);

/// centred_basis() of a few dozen rows, or about as many as there are features.
Basis sampled_basis(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                    const Workers& workers);

}  // namespace gramfit
