// Typed, strided views of the caller's memory, and the one routine that reads them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "gramfit/base/twofold.h"

namespace gramfit {

/// A run of a table's rows: first, first + 1, …, or order[first], order[first + 1], ….
struct Rows {
  Index first = 0;
  Index count = 0;
  const Index* order = nullptr;

  Index operator[](Index i) const { return order != nullptr ? order[first + i] : first + i; }

  /// At most `most` rows, from the `start`-th on.
  [[nodiscard]] Rows slice(Index start, Index most) const {
    return {first + start, std::clamp<Index>(count - start, 0, most), order};
  }
};

/// Where read() puts a field: entry (i, j) becomes value·scale[j] − offset[j], at i + j·stride.
struct Destination {
  double* high;
  double* low;  ///< if not null, zeros that receive what does not fit in `high`; offsets must be 0
  Index stride;
  const double* scale;
  const double* offset;

  /// One column, as it is.
  static Destination plain(double* out) {
    static constexpr double kOne = 1;
    static constexpr double kZero = 0;
    return {out, nullptr, 0, &kOne, &kZero};
  }

  [[nodiscard]] Destination at(Index row, Index column) const {
    const Index skip = row + column * stride;
    return {high + skip, low != nullptr ? low + skip : nullptr, stride, scale + column,
            offset + column};
  }
};

/// Σ (x[j] − shifts[j])·factors[j]
struct LinearForm {
  const double* shifts;
  const double* factors;

  [[nodiscard]] LinearForm from(Index j) const { return {shifts + j, factors + j}; }
};

/// Memory that is about to be read.
struct Span {
  std::uintptr_t address = 0;
  Index bytes = 0;
};

/// Neighbouring columns of one type: a whole array, or one column of a frame. It owns nothing.
struct Field {
  enum class Kind : std::uint8_t { kFloat, kSigned, kUnsigned, kBool, kTime };

  /// Rows that share a buffer. Strides are in bytes and may be zero, negative or unaligned.
  struct Chunk {
    const std::byte* data;
    Index first_row;
    Index rows;
    Index row_stride;
    Index column_stride;
  };

  /// Compressed sparse rows of float64.
  struct Compressed {
    const std::int64_t* starts;
    const std::int32_t* columns;
    const double* values;
  };

  Kind kind = Kind::kFloat;
  Index item_size = sizeof(double);
  bool swapped = false;  ///< stored in the other byte order
  Dd tick = 1.0;         ///< seconds per stored unit, for kTime
  bool dummies = false;  ///< one stored column of codes; column j is 1 at code first_level + j
  Index first_level = 1;
  Index width = 1;
  std::vector<Chunk> chunks;
  std::optional<Compressed> sparse;

  void read(const Rows& rows, const Destination& to) const;

  /// Adds a form's value on each of some consecutive rows to `out`, for floats that lie in runs.
  [[nodiscard]] bool takes_linear_form() const;
  void add_linear_form(Rows rows, const LinearForm& form, double* out) const;

  /// One of its columns. It must not be sparse.
  [[nodiscard]] Field column(Index j) const;

  /// Appends the memory that reading these rows will ask for, where that is worth prefetching.
  void locate(const Rows& rows, std::vector<Span>& spans) const;

  /// Takes in the next field if that only continues this one in memory, as the columns of a frame
  /// over one array do.
  bool absorb(const Field& next);

  /// The error that a stored value may carry from the arithmetic that produced it, relative to the
  /// power of two below it.
  [[nodiscard]] double rounding() const;

  /// Of the stored floats, if a double holds them; else 0.
  [[nodiscard]] int significand_bits() const;
};

}  // namespace gramfit
