// Products in double-double.
//
// A vector holds neighbouring rows of the left factor. A short run of its columns is taken into
// registers once, and meets every column of the right factor. Within a run the low parts are only
// added up, which takes half the operations of keeping the sum normalised.
#pragma once

#include <vector>

#include "gramfit/base/matrix.h"

namespace gramfit {

/// The additions over which an unnormalised low part's own errors stay near u².
inline constexpr Index kLooseRun = 12;

/// sum + a·b, with a low part that may have grown by a rounding of the high one.
inline Twofold<Vec> loose_multiply_add(Twofold<Vec> a, Twofold<Vec> b, Twofold<Vec> sum) {
  const Vec next = sum.high + a.high * b.high;
  const Vec added = next - sum.high;
  Vec lost = (sum.high - (next - added)) + multiply_add(a.high, b.high, -added);
  if constexpr (!kHasFma) lost += Twofold<Vec>::product(a.high, b.high).low;
  return {next, sum.low + multiply_add(a.high, b.low, multiply_add(a.low, b.high, lost))};
}

/// a·b, where lanes(i, k) returns a's entries in column k from row i on. It has at least kLanes
/// rows.
template <class Lanes>
Matrix<Dd> times_by_lanes(Index rows, Lanes lanes, const Matrix<Dd>& b) {
  std::vector<Index> used;
  used.reserve(b.rows());
  for (Index k = 0; k < b.rows(); ++k) {
    if ((b.row(k).array() != Dd(0.0)).any()) used.push_back(k);
  }
  const Index strips = ceil_divide(rows, kLanes);
  const auto top = [&](Index strip) { return std::min(strip * kLanes, rows - kLanes); };
  std::vector<Twofold<Vec>> totals(strips * b.cols(), Vec{});
  for (Index first = 0; first < std::ssize(used); first += kLooseRun) {
    const Index count = std::min(kLooseRun, std::ssize(used) - first);
    const Index* run = &used[first];
    for (Index strip = 0; strip < strips; ++strip) {
      std::array<Twofold<Vec>, kLooseRun> a;  // NOLINT(*-member-init): filled next
      for (Index k = 0; k < count; ++k) a[k] = lanes(top(strip), run[k]);
      for (Index j = 0; j < b.cols(); ++j) {
        Twofold<Vec> sum = totals[strip * b.cols() + j];
        const Dd* column = b.col(j).data();
        for (Index k = 0; k < count; ++k) {
          sum = loose_multiply_add(a[k], broadcast(column[run[k]]), sum);
        }
        totals[strip * b.cols() + j] = Twofold<Vec>::sum(sum.high, sum.low);
      }
    }
  }
  Matrix<Dd> product(rows, b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index strip = 0; strip < strips; ++strip) {
      const Twofold<Vec>& sum = totals[strip * b.cols() + j];
      Dd* out = &product(top(strip), j);
      for (Index lane = 0; lane < kLanes; ++lane) out[lane] = {sum.high[lane], sum.low[lane]};
    }
  }
  return product;
}

}  // namespace gramfit
