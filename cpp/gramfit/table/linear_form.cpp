// A linear model needs no tile: each stored value is used once, so it goes straight into the sums.
#include <array>

#include "gramfit/table/field.h"

namespace gramfit {
namespace {

/// Rows, or columns, that share one load of the other operand.
constexpr Index kTogether = 4;

template <class T>
Vec load_widened(const std::byte* at) {
  return make_vec([&](Index lane) { return double{load<T>(at + lane * sizeof(T))}; });
}

/// For rows of at least one vector. The last vector overlaps the one before, with zero factors
/// there.
template <class T>
void add_by_rows(const std::byte* base, Index stride, Index rows, const LinearForm& form,
                 Index width, double* out) {
  const Index last = width - kLanes;
  const Index whole = round_up(last, kLanes);
  const Vec tail =
      make_vec([&](Index lane) { return last + lane >= whole ? form.factors[last + lane] : 0; });
  constexpr Index kBytesAhead = 4096;  // about what one core keeps in flight
  const Index rows_ahead = kTogether * (1 + kBytesAhead / (kTogether * std::abs(stride) + 1));
  const Index ahead =
      width * Index{sizeof(T)} > kBytesAhead ? kBytesAhead / kTogether : rows_ahead * stride;
  for (Index i = 0; i < rows; i += kTogether) {
    std::array<const std::byte*, kTogether> row{};
    for (Index r = 0; r < kTogether; ++r) row[r] = base + std::min(i + r, rows - 1) * stride;
    std::array<Vec, kTogether> sums{};
    const auto add = [&](Index j, Vec factors) {
      const Vec shifts = load(form.shifts + j);
      for (Index r = 0; r < kTogether; ++r) {
        const std::byte* at = row[r] + j * sizeof(T);
        prefetch(reinterpret_cast<std::uintptr_t>(at) + ahead);
        sums[r] = multiply_add(load_widened<T>(at) - shifts, factors, sums[r]);
      }
    };
    for (Index j = 0; j < last; j += kLanes) add(j, load(form.factors + j));
    add(last, tail);
    const Quad totals = sum_lanes(sums[0], sums[1], sums[2], sums[3]);
    for (Index r = 0; r < std::min(kTogether, rows - i); ++r) out[i + r] += totals[r];
  }
}

template <class T, Index kCount>
void add_columns(const std::byte* base, Index stride, Index rows, const LinearForm form,
                 double* __restrict out) {
  const auto shifts = load<std::array<double, kCount>>(form.shifts);
  const auto factors = load<std::array<double, kCount>>(form.factors);
  for (Index i = 0; i < rows; ++i) {
    double sum = out[i];
    for (Index c = 0; c < kCount; ++c) {
      sum = multiply_add(load<T>(base + c * stride + i * sizeof(T)) - shifts[c], factors[c], sum);
    }
    out[i] = sum;
  }
}

template <class T>
void add_form(const Field::Chunk& chunk, Rows rows, Index width, const LinearForm& form,
              double* out) {
  const std::byte* base = chunk.data + rows.first * chunk.row_stride;
  if (chunk.row_stride != sizeof(T)) {
    return add_by_rows<T>(base, chunk.row_stride, rows.count, form, width, out);
  }
  const Index step = chunk.column_stride;
  Index j = 0;
  const auto take = [&]<Index kCount>() {
    for (; j + kCount <= width; j += kCount) {
      add_columns<T, kCount>(base + j * step, step, rows.count, form.from(j), out);
    }
  };
  take.template operator()<2 * kTogether>();
  take.template operator()<kTogether>();
  take.template operator()<1>();
}

}  // namespace

bool Field::takes_linear_form() const {
  if (sparse) return true;
  if (kind != Kind::kFloat || swapped || dummies || chunks.size() != 1) return false;
  const bool runs = chunks[0].row_stride == item_size ||
                    (chunks[0].column_stride == item_size && width >= kLanes);
  return runs && (item_size == sizeof(double) || item_size == sizeof(float));
}

void Field::add_linear_form(Rows rows, const LinearForm& form, double* out) const {
  if (sparse) {
    const auto [starts, columns, values] = *sparse;
    for (Index i = 0; i < rows.count; ++i) {
      double sum = 0;
      for (std::int64_t k = starts[rows.first + i]; k < starts[rows.first + i + 1]; ++k) {
        sum = multiply_add(values[k], form.factors[columns[k]], sum);
      }
      out[i] += sum;
    }
    return;
  }
  item_size == sizeof(double) ? add_form<double>(chunks[0], rows, width, form, out)
                              : add_form<float>(chunks[0], rows, width, form, out);
}

}  // namespace gramfit
