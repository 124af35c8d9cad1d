// Everything that depends on the vector width. The rest of the core is written on `Vec`.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace gramfit {

using Index = std::ptrdiff_t;

#ifdef __AVX512F__
inline constexpr Index kLanes = 8;
#elif defined(__AVX2__)
inline constexpr Index kLanes = 4;
#else
inline constexpr Index kLanes = 2;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

inline constexpr Index kCacheLine = 64;

using Vec = double __attribute__((vector_size(kLanes * sizeof(double))));
using Bits = std::uint64_t __attribute__((vector_size(kLanes * sizeof(double))));
using Quad = double __attribute__((vector_size(4 * sizeof(double))));

/// Reads a T from any address, aligned or not.
template <class T = Vec>
inline T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

/// Writes a vector as doubles, which unlike memcpy cannot alias the caller's loop variables.
inline void store(double* to, Vec value) {
  using Unaligned [[gnu::aligned(sizeof(double))]] = Vec;
  *reinterpret_cast<Unaligned*>(to) = value;
}

/// Asks for a line in the second cache. The address need not be valid.
inline void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-int-to-ptr)
}

/// One turn of a busy wait.
inline void relax() {
#ifdef __x86_64__
  _mm_pause();
#endif
}

/// The vector of value(0), value(1), ….
template <class Value>
inline Vec make_vec(Value value) {
  return [&]<Index... kLane>(std::integer_sequence<Index, kLane...>) {
    return Vec{value(kLane)...};
  }(std::make_integer_sequence<Index, kLanes>());
}

inline Vec broadcast(double value) { return value - Vec{}; }

/// a·b + c, rounded once if kHasFma. The build forbids the compiler to fuse on its own.
inline double multiply_add(double a, double b, double c) {
  return kHasFma ? std::fma(a, b, c) : a * b + c;
}

inline Vec multiply_add(Vec a, Vec b, Vec c) {
#ifdef __AVX512F__
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

inline Vec square_root(Vec a) {
  for (Index lane = 0; lane < kLanes; ++lane) a[lane] = std::sqrt(a[lane]);
  return a;
}

/// Keeps a loaded value in a register, where the compiler would load it again at each use.
inline void pin([[maybe_unused]] Vec& value) {
#ifdef __AVX2__
  asm("" : "+v"(value));
#endif
}

inline double sum_lanes(Vec a) {
  double sum = a[0];
  for (Index lane = 1; lane < kLanes; ++lane) sum += a[lane];
  return sum;
}

/// The four sums over lanes, by transposing as it adds.
inline Quad sum_lanes(Vec a, Vec b, Vec c, Vec d) {
#ifdef __AVX2__
  const auto narrow = [](Vec v) -> Quad {
#ifdef __AVX512F__
    return Quad{v[0], v[1], v[2], v[3]} + Quad{v[4], v[5], v[6], v[7]};
#else
    return v;
#endif
  };
  const auto add_neighbours = [&](Vec u, Vec v) -> Quad {
    return _mm256_unpacklo_pd(narrow(u), narrow(v)) + _mm256_unpackhi_pd(narrow(u), narrow(v));
  };
  const Quad ab = add_neighbours(a, b);
  const Quad cd = add_neighbours(c, d);
  return _mm256_permute2f128_pd(ab, cd, 0x21) + _mm256_blend_pd(ab, cd, 0b1100);
#else
  return Quad{sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(d)};
#endif
}

/// Reads two neighbouring floats or doubles at each of address(0..kLanes), and transposes them.
template <class T, class Address>
inline void load_two_columns(Address address, Vec& left, Vec& right) {
#ifdef __AVX2__
  const auto two_rows = [&](Index a, Index b) -> Quad {
    if constexpr (std::is_same_v<T, double>) {
      return _mm256_set_m128d(load<__m128d>(address(b)), load<__m128d>(address(a)));
    } else {
      return _mm256_cvtps_pd(
          _mm_castpd_ps(__m128d{load<double>(address(a)), load<double>(address(b))}));
    }
  };
#ifdef __AVX512F__
  const Vec even = _mm512_insertf64x4(_mm512_castpd256_pd512(two_rows(0, 2)), two_rows(4, 6), 1);
  const Vec odd = _mm512_insertf64x4(_mm512_castpd256_pd512(two_rows(1, 3)), two_rows(5, 7), 1);
  left = _mm512_unpacklo_pd(even, odd);
  right = _mm512_unpackhi_pd(even, odd);
#else
  const Vec even = two_rows(0, 2);
  const Vec odd = two_rows(1, 3);
  left = _mm256_unpacklo_pd(even, odd);
  right = _mm256_unpackhi_pd(even, odd);
#endif
#else
  left = Vec{load<T>(address(0)), load<T>(address(1))};
  right = Vec{load<T>(address(0) + sizeof(T)), load<T>(address(1) + sizeof(T))};
#endif
}

constexpr Index ceil_divide(Index count, Index size) { return (count + size - 1) / size; }
constexpr Index round_up(Index count, Index size) { return ceil_divide(count, size) * size; }

}  // namespace gramfit
