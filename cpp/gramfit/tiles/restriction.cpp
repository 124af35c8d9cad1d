#include "gramfit/tiles/restriction.h"

#include <cmath>
#include <map>
#include <utility>

namespace gramfit {

template <class Scalar>
Restriction<Scalar> hold_at_zero(const Sparse<Scalar>& to_raw, Index terms, const VectorXd& sizes,
                                 const std::function<bool(Index)>& held) {
  // The terms' forms are whole numbers times powers of the shifts, so their entries cancel either
  // mildly or exactly. What rounding leaves of the latter could outweigh a lower power.
  constexpr double kCancelled = 0x1p12 * kRoundoff<Scalar>;
  const Index columns = to_raw.cols();
  // Each working column: its raw coefficients, and from row `columns` on, the old columns in it.
  std::vector<std::map<Index, Scalar>> stacked(columns);
  for (Index j = 0; j < columns; ++j) {
    each_entry(to_raw, j, [&](Index t, const Scalar& value) {
      if (!is_zero(value)) stacked[j].emplace_hint(stacked[j].end(), t, value);
    });
    stacked[j].emplace_hint(stacked[j].end(), columns + j, 1.0);
  }
  std::vector<Index> involved;
  for (Index t = terms - 1; t >= 0; --t) {
    if (!held(t)) continue;
    involved.clear();
    for (Index j = 0; j < columns; ++j) {
      if (stacked[j].contains(t)) involved.push_back(j);
    }
    const auto pull = [&](Index j) { return std::abs(rounded(stacked[j].at(t))); };
    Index pivot = involved.at(0);
    for (const Index j : involved) {
      if (j < terms && pull(j) * sizes[pivot] > pull(pivot) * sizes[j]) pivot = j;
    }
    std::map<Index, Scalar> spent = std::exchange(stacked[pivot], {});
    const Scalar reciprocal = Scalar(-1.0) / spent.extract(t).mapped();
    for (const Index j : involved) {
      if (j == pivot) continue;
      const Scalar factor = reciprocal * stacked[j].extract(t).mapped();
      for (const auto& [row, value] : spent) {
        const Scalar step = factor * value;
        Scalar& sum = stacked[j].try_emplace(row, 0.0).first->second += step;
        const double least = j < terms ? kCancelled * std::abs(rounded(step)) : 0;
        if (std::abs(rounded(sum)) <= least) stacked[j].erase(row);
      }
    }
  }
  std::vector<Index> kept;
  for (Index j = 0; j < columns; ++j) {
    if (!stacked[j].empty()) kept.push_back(j);
  }
  const auto block = [&](Index first) {
    return build_sparse<Scalar>(columns, std::ssize(kept), [&](Index j, auto emit) {
      for (const auto& [row, value] : stacked[kept[j]]) {
        if (row >= first && row < first + columns) emit(row - first, value);
      }
    });
  };
  return {block(columns), block(0), kept};
}

template Restriction<Dd> hold_at_zero(const Sparse<Dd>&, Index, const VectorXd&,
                                      const std::function<bool(Index)>&);
template Restriction<Big> hold_at_zero(const Sparse<Big>&, Index, const VectorXd&,
                                       const std::function<bool(Index)>&);

}  // namespace gramfit
