// Which levels of some factors meet, and in how many rows: the sparse blocks of DᵀWD, where D holds
// the dummies of all of them.
#pragma once

#include "gramfit/base/parallel.h"
#include "gramfit/table/table.h"

namespace gramfit {

/// The pairs of levels that occur, listed by the level of the factor that has more of them.
struct CrossTable {
  Index major = 0;  ///< the two factors
  Index minor = 0;
  std::vector<Index> starts;  ///< of each major level's entries, and their end
  std::vector<Level> levels;  ///< of the minor factor
  std::vector<double> weights;
  std::vector<std::uint32_t> counts;  ///< of rows

  /// Calls visit(major level, entry).
  template <class Visit>
  void each(Visit visit) const {
    for (Index level = 0; level + 1 < std::ssize(starts); ++level) {
      for (Index k = starts[level]; k < starts[level + 1]; ++k) visit(level, k);
    }
  }
};

/// Of the rows with weight. Levels are numbered as in FactorCodes.
struct Incidence {
  std::vector<Index> starts;
  std::vector<Index> counts;       ///< of rows, per level
  std::vector<CrossTable> tables;  ///< for each pair of factors

  Incidence() = default;

  /// Of a table with absorbed factors. Root weights are scaled by 2^weight_exponent.
  Incidence(const Table& table, int weight_exponent, const Workers& workers);

  /// Of the rows of both.
  Incidence(const Incidence& a, const Incidence& b);

  [[nodiscard]] Index factors() const { return std::ssize(starts) - 1; }
  [[nodiscard]] Index levels(Index f) const { return starts[f + 1] - starts[f]; }

  /// The factor with the most levels, which is the major one in each of its tables.
  [[nodiscard]] Index largest() const;

  [[nodiscard]] const CrossTable& table(Index f, Index g) const;

  /// For each level of the two factors, the least minor level that a chain of rows leads to. `rows`
  /// stands in for the counts.
  [[nodiscard]] std::vector<Level> components(const CrossTable& table,
                                              const std::vector<std::uint32_t>& rows) const;
};

/// What is left when rows that are alone in a level have been taken away, for as long as there are
/// any. A row is gone if and only if one of its levels is empty.
struct Core {
  explicit Core(const Incidence& incidence);

  std::vector<Index> counts;  ///< of rows, per level
  Index singletons = 0;       ///< the rows that are gone
  Index components = 1;       ///< that the first two factors make of the rest
};

}  // namespace gramfit
