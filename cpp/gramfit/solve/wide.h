// More terms than rows: the same method, on the rows' cross-products.
#pragma once

#include "gramfit/solve/solution.h"
#include "gramfit/table/table.h"

namespace gramfit {

/// The design is held whole, at 16 bytes an entry and twice over.
inline constexpr Index kMaxWideEntries = 200'000'000;

/// Below 64 terms the usual way is quick, and can name the dependent columns.
inline bool is_wide(Index rows, Index terms) { return terms > 64 && terms > rows + 1; }

/// With C the centred design in the user's units, the answer is Cᵀ·(C·Cᵀ + l2·I)⁺·y.
Solution solve_wide(const Table& table, Rows rows, const std::shared_ptr<const Terms>& terms,
                    const Objective& objective, const Workers& workers);

}  // namespace gramfit
