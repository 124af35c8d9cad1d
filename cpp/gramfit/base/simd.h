// Everything that depends on the vector width. The rest of the core is written on `Vec`.
#pragma once

#include <array>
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

/// Asks for the cache lines of some bytes. The address need not be valid.
inline void prefetch(std::uintptr_t address, Index bytes = 1) {
  for (Index b = 0; b < bytes; b += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + b));  // NOLINT(*-int-to-ptr)
  }
}

/// One turn of a busy wait.
inline void relax() {
#ifdef __x86_64__
  _mm_pause();
#endif
}

/// The vector of value(0), value(1), ….
template <class Result = Vec, class Value>
inline Result make_vec(Value value) {
  return [&]<Index... kLane>(std::integer_sequence<Index, kLane...>) {
    return Result{value(kLane)...};
  }(std::make_integer_sequence<Index, sizeof(Result) / sizeof(double)>());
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

#if defined(__AVX512F__) || !defined(__AVX2__)  // else a Quad is a Vec
inline void store(double* to, Quad value) {
  using Unaligned [[gnu::aligned(sizeof(double))]] = Quad;
  *reinterpret_cast<Unaligned*>(to) = value;
}

inline Quad multiply_add(Quad a, Quad b, Quad c) {
#ifdef __AVX512F__
  return _mm256_fmadd_pd(a, b, c);
#else
  return make_vec<Quad>([&](Index k) { return multiply_add(a[k], b[k], c[k]); });
#endif
}
#endif

inline Vec square_root(Vec a) {
  for (Index lane = 0; lane < kLanes; ++lane) a[lane] = std::sqrt(a[lane]);
  return a;
}

/// For code that is generic over numbers and vectors of them. A NaN in `b` is passed on.
template <class Real>
inline Real larger(Real a, Real b) {
  return a > b ? a : b;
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

#ifdef __AVX2__
/// Two neighbouring floats or doubles at each of two addresses.
template <class T>
inline Quad load_pairs(const void* first, const void* second) {
  if constexpr (std::is_same_v<T, double>) {
    return _mm256_set_m128d(load<__m128d>(second), load<__m128d>(first));
  } else {
    return _mm256_cvtps_pd(_mm_castpd_ps(__m128d{load<double>(first), load<double>(second)}));
  }
}
#endif

/// Reads two neighbouring floats or doubles at each of address(0..kLanes), and transposes them.
template <class T, Index kCount, class Address>
  requires(kCount == 2)
inline std::array<Vec, 2> load_columns(Address address) {
#ifdef __AVX512F__
  const auto rows = [&](Index k) {
    return _mm512_insertf64x4(_mm512_castpd256_pd512(load_pairs<T>(address(k), address(k + 2))),
                              load_pairs<T>(address(k + 4), address(k + 6)), 1);
  };
  return {_mm512_unpacklo_pd(rows(0), rows(1)), _mm512_unpackhi_pd(rows(0), rows(1))};
#elif defined(__AVX2__)
  const auto rows = [&](Index k) { return load_pairs<T>(address(k), address(k + 2)); };
  return {_mm256_unpacklo_pd(rows(0), rows(1)), _mm256_unpackhi_pd(rows(0), rows(1))};
#else
  return {Vec{load<T>(address(0)), load<T>(address(1))},
          Vec{load<T>(address(0) + sizeof(T)), load<T>(address(1) + sizeof(T))}};
#endif
}

/// The same for four. Wide vectors would otherwise spend their time on narrow loads.
template <class T, Index kCount, class Address>
  requires(kCount == 4)
inline std::array<Vec, 4> load_columns(Address address) {
#ifdef __AVX512F__
  const auto rows = [&](Index k) {
    if constexpr (std::is_same_v<T, double>) {
      return _mm512_insertf64x4(_mm512_castpd256_pd512(load<__m256d>(address(k))),
                                load<__m256d>(address(k + 2)), 1);
    } else {
      return _mm512_cvtps_pd(
          _mm256_set_m128(load<__m128>(address(k + 2)), load<__m128>(address(k))));
    }
  };
  const std::array<Vec, 2> even{_mm512_unpacklo_pd(rows(0), rows(1)),
                                _mm512_unpacklo_pd(rows(4), rows(5))};
  const std::array<Vec, 2> odd{_mm512_unpackhi_pd(rows(0), rows(1)),
                               _mm512_unpackhi_pd(rows(4), rows(5))};
  return {_mm512_shuffle_f64x2(even[0], even[1], 0x88), _mm512_shuffle_f64x2(odd[0], odd[1], 0x88),
          _mm512_shuffle_f64x2(even[0], even[1], 0xdd), _mm512_shuffle_f64x2(odd[0], odd[1], 0xdd)};
#else
  const auto left = load_columns<T, 2>(address);
  const auto right = load_columns<T, 2>([&](Index k) { return address(k) + 2 * sizeof(T); });
  return {left[0], left[1], right[0], right[1]};
#endif
}

constexpr Index ceil_divide(Index count, Index size) { return (count + size - 1) / size; }
constexpr Index round_up(Index count, Index size) { return ceil_divide(count, size) * size; }

}  // namespace gramfit
