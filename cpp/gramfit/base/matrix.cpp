#include "gramfit/base/matrix.h"

#include <memory>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace gramfit {

void prefer_large_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::size_t kWidestPage = 1U << 16U;
  if (std::align(kWidestPage, 1, data, bytes) != nullptr) madvise(data, bytes, MADV_HUGEPAGE);
#endif
}

Big dot(const Big* a, const Big* b, Index size) {
  Big total;
  for (Index i = 0; i < size; ++i) total += a[i] * b[i];
  return total;
}

double generic_factor(Index i) {
  std::uint64_t bits = static_cast<std::uint64_t>(i + 1) * 0x9e3779b97f4a7c15U;  // SplitMix64
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  const double size = 0.5 + static_cast<double>(bits >> 12U) * 0x1p-53;
  return (bits & 2048U) != 0 ? size : -size;
}

}  // namespace gramfit
