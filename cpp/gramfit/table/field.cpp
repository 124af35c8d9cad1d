#include "gramfit/table/field.h"

#include <array>

#include "gramfit/table/items.h"

namespace gramfit {
namespace {

/// Reading stops and starts too often for the hardware's prefetcher, so it asks for the memory this
/// many bytes on: about what one core keeps in flight, and less where each column is a stream.
constexpr Index kRowsAhead = 8192;
constexpr Index kColumnAhead = 2048;

std::uintptr_t beyond(const std::byte* address, Index bytes) {
  return reinterpret_cast<std::uintptr_t>(address) + bytes;
}

/// The row stride of rows that lie close enough to be prefetched as one run of memory, else 0.
Index dense_stride(const Field::Chunk& chunk, Index row_bytes) {
  return std::abs(chunk.row_stride) <= 2 * row_bytes ? chunk.row_stride : 0;
}

/// The lowest address of what to prefetch for `count` rows from `first` on, a dense stride apart.
std::uintptr_t rows_ahead(const std::byte* first, Index count, Index stride) {
  const Index distance = std::max(kRowsAhead, kLanes * std::abs(stride));
  return beyond(first, stride > 0 ? distance : stride < 0 ? count * stride - distance : 0);
}

/// Fills the first column of `to` with value(0..count). kLong: the values have low parts.
template <bool kLong, class Value>
void write_column(Index count, const Destination& to, Value value) {
  double* __restrict high = to.high;
  double* __restrict low = to.low;
  const double scale = *to.scale;
  const double offset = -*to.offset;
  if (kLong && low != nullptr) {
    for (Index i = 0; i < count; ++i) {
      const Dd x = value(i);
      high[i] = x.high * scale;
      low[i] = x.low * scale;
    }
    return;
  }
  for (Index i = 0; i < count; ++i) {
    const Dd x = value(i);
    const double shifted = multiply_add(x.high, scale, offset);
    high[i] = kLong ? multiply_add(x.low, scale, shifted) : shifted;
  }
}

/// Writes one vector of values from `place` on. Those of a 64-bit integer type are still its bits.
template <class T>
void write_vector(Vec values, double scale, double offset, const Destination& to, Index place) {
  const Vec factor = broadcast(scale);
  if constexpr (std::is_floating_point_v<T>) {
    store(to.high + place, multiply_add(values, factor, -broadcast(offset)));
  } else if (const auto x = from_halves<T, Vec>(std::bit_cast<Bits>(values)); to.low != nullptr) {
    store(to.high + place, x.high * factor);
    store(to.low + place, x.low * factor);
  } else {
    store(to.high + place,
          multiply_add(x.low, factor, multiply_add(x.high, factor, -broadcast(offset))));
  }
}

/// Transposes whole vectors of row-major values, kCount columns at a time. Returns the rows done.
template <class T, Index kCount, class Address>
[[gnu::noinline]] Index transpose(Address address, Index stride, Index count, Index width,
                                  const Destination to) {
  using Moved = std::conditional_t<std::is_floating_point_v<T>, T, double>;
  constexpr Index kBytes = kCount * kLanes * sizeof(T);
  // Wide rows are finished one vector of them at a time. Narrow ones are swept a column at a time.
  constexpr Index kSweep = kCount == 4 ? kLanes : 256;
  const Index whole = count - count % kLanes;
  const Index step = stride != 0 ? kBytes : 0;
  for (Index start = 0; start < whole; start += kSweep) {
    const Index height = kSweep == kLanes ? kLanes : std::min(kSweep, whole - start);
    auto ahead = rows_ahead(address(start), height, stride);
    for (Index next = 0; next < width; next += kCount) {
      const Index j = std::min(next, width - kCount);  // the last block may overlap the one before
      const auto scale = load<std::array<double, kCount>>(to.scale + j);
      const auto offset = load<std::array<double, kCount>>(to.offset + j);
      for (Index done = 0; done < height; done += kLanes, ahead += step) {
        prefetch(ahead, kBytes);
        const Index i = start + done;
        const auto columns =
            load_columns<Moved, kCount>([&](Index k) { return address(i + k) + j * sizeof(T); });
        for (Index c = 0; c < kCount; ++c) {
          write_vector<T>(columns[c], scale[c], offset[c], to, i + (j + c) * to.stride);
        }
      }
    }
  }
  return whole;
}

/// Reads native items of any layout; address(i) is the start of the i-th row wanted, and `stride`
/// their dense_stride().
template <class T, class Address>
[[gnu::noinline]] void read_strided(Address address, Index stride, Index count, Index width,
                                    Index column_stride, const Destination& to) {
  Index start = 0;
  if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, std::int64_t>) {
    if (width > 1 && column_stride == sizeof(T)) {
      start = width < 4 ? transpose<T, 2>(address, stride, count, width, to)
                        : transpose<T, 4>(address, stride, count, width, to);
    }
  }
  const Index sweep = width <= 4 ? 1024 : 64;  // rows that stay in the first cache
  for (; start < count; start += sweep) {
    const Index height = std::min(sweep, count - start);
    const Index bytes = height * std::abs(stride) / width;
    for (Index j = 0; j < width; ++j) {
      prefetch(rows_ahead(address(start), height, stride) + j * bytes, bytes);
      write_column<kIsLong<T>>(height, to.at(start, j), [=](Index i) {
        return exactly<T>(address(start + i) + j * column_stride);
      });
    }
  }
}

template <class T>
[[gnu::noinline]] void read_native(const Field::Chunk chunk, const Rows& rows, Index width,
                                   const Destination& to) {
  if (rows.order != nullptr) {
    const Index* order = rows.order + rows.first;
    const auto address = [=](Index i) {
      return chunk.data + (order[i] - chunk.first_row) * chunk.row_stride;
    };
    // Scattered rows defeat the hardware's prefetcher. They are read once, so need not be kept.
    const Index bytes = chunk.column_stride == sizeof(T) ? width * Index{sizeof(T)} : 1;
    for (Index i = 0; i < rows.count; ++i) {
      for (Index b = 0; b < bytes; b += kCacheLine) __builtin_prefetch(address(i) + b, 0, 0);
      __builtin_prefetch(address(i) + bytes - 1, 0, 0);
    }
    return read_strided<T>(address, 0, rows.count, width, chunk.column_stride, to);
  }
  const std::byte* base = chunk.data + (rows.first - chunk.first_row) * chunk.row_stride;
  if (chunk.row_stride != sizeof(T)) {
    const auto address = [=](Index i) { return base + i * chunk.row_stride; };
    return read_strided<T>(address, dense_stride(chunk, width * Index{sizeof(T)}), rows.count,
                           width, chunk.column_stride, to);
  }
  for (Index j = 0; j < width; ++j) {
    const std::byte* column = base + j * chunk.column_stride;
    prefetch(beyond(column, kColumnAhead), rows.count * Index{sizeof(T)});
    write_column<kIsLong<T>>(rows.count, to.at(0, j),
                             [=](Index i) { return exactly<T>(column + i * sizeof(T)); });
  }
}

/// The plain way, for what is rare: foreign byte order, times, half and extended floats.
template <class T>
[[gnu::noinline]] void read_items(const Field& field, const Field::Chunk chunk, Rows rows,
                                  Index width, const Destination& to) {
  constexpr double kNotATime = -0x1p63;
  const bool swapped = field.swapped;
  const bool times = std::is_same_v<T, std::int64_t> && field.kind == Field::Kind::kTime;
  const Dd tick = field.tick;
  for (Index j = 0; j < width; ++j) {
    write_column<true>(rows.count, to.at(0, j), [=](Index i) -> Dd {
      const std::byte* at =
          chunk.data + (rows[i] - chunk.first_row) * chunk.row_stride + j * chunk.column_stride;
      const Dd value = swapped ? swapped_exactly<T>(at) : exactly<T>(at);
      if (!times) return value;
      return value == kNotATime ? kNaN : value * tick;
    });
  }
}

const Field::Chunk& chunk_of(const Field& field, Index row) {
  return *(std::ranges::upper_bound(field.chunks, row, {}, &Field::Chunk::first_row) - 1);
}

/// How many of `rows`, from the first on, lie in `chunk`.
Index rows_within(const Field::Chunk& chunk, const Rows& rows) {
  const Index end = chunk.first_row + chunk.rows;
  if (rows.order == nullptr) return std::min(rows.count, end - rows.first);
  Index count = 1;
  while (count < rows.count && rows[count] >= chunk.first_row && rows[count] < end) ++count;
  return count;
}

void read_stored(const Field& field, const Rows& rows, Index width, const Destination& to) {
  for (Index done = 0; done < rows.count;) {
    Rows part{rows.first + done, rows.count - done, rows.order};
    const Field::Chunk& chunk = chunk_of(field, part[0]);
    if (field.chunks.size() > 1) part.count = rows_within(chunk, part);
    with_type(field, [&]<class T>(T) {
      if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, long double>) {
        if (!field.swapped && field.kind != Field::Kind::kTime) {
          return read_native<T>(chunk, part, width, to.at(done, 0));
        }
      }
      read_items<T>(field, chunk, part, width, to.at(done, 0));
    });
    done += part.count;
  }
}

void read_dummies(const Field& field, Rows rows, const Destination& to) {
  constexpr Index kBatch = 256;
  std::array<double, kBatch> codes{};
  for (Index start = 0; start < rows.count; start += kBatch) {
    const Rows part = rows.slice(start, kBatch);
    read_stored(field, part, 1, Destination::plain(codes.data()));
    for (Index j = 0; j < field.width; ++j) {
      const auto level = static_cast<double>(field.first_level + j);
      write_column<false>(part.count, to.at(start, j),
                          [&](Index i) { return Dd(codes[i] == level ? 1.0 : 0.0); });
    }
  }
}

void read_sparse(const Field::Compressed& matrix, Rows rows, Index width, const Destination& to) {
  for (Index j = 0; j < width; ++j) std::fill_n(to.high + j * to.stride, rows.count, -to.offset[j]);
  for (Index i = 0; i < rows.count; ++i) {
    for (auto k = matrix.starts[rows[i]]; k < matrix.starts[rows[i] + 1]; ++k) {
      const Index j = matrix.columns[k];
      to.high[i + j * to.stride] += matrix.values[k] * to.scale[j];
    }
  }
}

}  // namespace

void Field::read(const Rows& rows, const Destination& to) const {
  if (width == 0) return;
  if (sparse) return read_sparse(*sparse, rows, width, to);
  if (dummies) return read_dummies(*this, rows, to);
  read_stored(*this, rows, width, to);
}

Field Field::column(Index j) const {
  Field result = *this;
  result.width = 1;
  result.first_level += j;
  for (Chunk& chunk : result.chunks) chunk.data += dummies ? 0 : j * chunk.column_stride;
  return result;
}

void Field::locate(const Rows& rows, std::vector<Span>& spans) const {
  if (sparse || rows.order != nullptr || rows.count == 0) return;
  const Chunk& chunk = chunk_of(*this, rows.first);
  const std::byte* base = chunk.data + (rows.first - chunk.first_row) * chunk.row_stride;
  const Index count = rows_within(chunk, rows);
  const Index stored = dummies ? 1 : width;
  if (chunk.row_stride == item_size) {
    for (Index j = 0; j < stored; ++j) {
      spans.push_back({beyond(base, j * chunk.column_stride + kColumnAhead), count * item_size});
    }
  } else if (const Index stride = dense_stride(chunk, stored * item_size); stride != 0) {
    spans.push_back({rows_ahead(base, count, stride), count * std::abs(stride)});
  }
}

bool Field::absorb(const Field& next) {
  const auto plain = [](const Field& f) {
    return f.chunks.size() == 1 && !f.dummies && !f.swapped && f.kind == Kind::kFloat;
  };
  if (!plain(*this) || !plain(next) || next.width != 1 || next.item_size != item_size) return false;
  Chunk& chunk = chunks.front();
  const auto span = static_cast<Index>(beyond(next.chunks.front().data, 0) - beyond(chunk.data, 0));
  const Index stride = width == 1 ? span : chunk.column_stride;
  if (next.chunks.front().row_stride != chunk.row_stride || span != width * stride) return false;
  if (stride != item_size && stride != chunk.rows * item_size) return false;
  chunk.column_stride = stride;
  ++width;
  return true;
}

double Field::rounding() const {
  if (kind == Kind::kTime) return 256 * kUnitSquared;  // of the product with the tick
  if (kind != Kind::kFloat) return 0;
  // In spacings of the stored values. One rounding errs by 0.29 of them on average. A float64 has
  // digits to spare for a long chain of roundings. The narrow types do not: a wide margin there
  // would call columns dependent that are merely close.
  return item_size < 8 ? scaled(0.75, 1 - significand_bits()) : scaled(8.0, -52);
}

int Field::significand_bits() const {
  if (kind != Kind::kFloat) return 0;
  return item_size == 2 ? 11 : item_size == 4 ? 24 : item_size == 8 ? 53 : 0;
}

}  // namespace gramfit
