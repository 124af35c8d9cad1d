// Arranging rows: by label, and into windows of time.
#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "gramfit/base/simd.h"

namespace gramfit {

/// A stable counting sort of the rows whose code is not negative. Code c gets the positions from
/// bounds[c] to bounds[c + 1] of `order`; there is one more bound than there are codes.
template <class Code>
void sort_by_code(std::span<const Code> codes, std::span<Index> bounds, Index* order) {
  std::ranges::fill(bounds, 0);
  for (const Index code : codes) bounds[code + 1] += code >= 0 ? 1 : 0;
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  std::vector<Index> next(bounds.begin(), bounds.end());
  for (Index row = 0; row < std::ssize(codes); ++row) {
    if (const Index code = codes[row]; code >= 0) order[next[code]++] = row;
  }
}

/// Raises each of `starts` to the first position whose time is less than `span` before its own.
/// They come in as the start of each position's group, within which the times must not fall.
template <class Time, class Span>
void narrow_to_span(const Time* times, Span span, std::span<Index> starts) {
  for (Index i = 0, start = 0; i < std::ssize(starts); ++i) {
    start = std::max(start, starts[i]);
    while (start < i && static_cast<Span>(times[i]) - static_cast<Span>(times[start]) >= span)
      ++start;
    starts[i] = start;
  }
}

}  // namespace gramfit
