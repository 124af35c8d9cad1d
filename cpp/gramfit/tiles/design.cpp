#include "gramfit/tiles/design.h"

#include <numbers>

namespace gramfit {
namespace {

template <class Scalar>
void raise_to_powers(const Terms& terms, Tile<Scalar>& tile) {
  const Index padded = tile.padded;
  for (Index t = terms.features() + 1; t < terms.size(); ++t) {
    const auto parent = tile.column(terms[t].parent);
    const auto feature = tile.column(1 + terms[t].feature);
    const auto out = tile.column(t);
    for (Index i = 0; i < padded; i += kRowGroup) {
      for (Index k = 0; k < kRowGroup; k += kLanes) out.set(i + k, parent[i + k] * feature[i + k]);
    }
  }
}

/// Takes from each column the effects of each row's levels.
template <class Scalar>
void subtract_effects(const Absorbed& absorbed, Rows rows, Tile<Scalar>& tile) {
  const Index columns = tile.columns();
  const Index stride = level_stride(columns);
  for (Index f = 0; f < absorbed.factors.factors() && absorbed.high != nullptr; ++f) {
    const Level* codes = absorbed.factors.codes[f];
    const Index first = absorbed.factors.starts[f];
    const auto place = [&](Index i) {
      return (first + codes[rows[std::min(i, rows.count - 1)]]) * stride;
    };
    for (Index i = 0; i < rows.count; ++i) __builtin_prefetch(absorbed.high + place(i));
    for (Index i = 0; i < rows.count; i += kLanes) {
      std::array<Index, kLanes> places;  // NOLINT(*-member-init): filled next
      for (Index k = 0; k < kLanes; ++k) places[k] = place(i + k);
      for (Index q = 0; q < stride; q += 4) {
        const auto subtract = [&](const double* effects) {
          const auto parts = load_columns<double, 4>(
              [&](Index k) { return reinterpret_cast<const std::byte*>(effects + places[k] + q); });
          for (Index c = 0; c < 4 && q + c < columns; ++c) {
            const auto column = tile.column(q + c);
            column.set(i, column[i] + -parts[c]);
          }
        };
        subtract(absorbed.high);
        if (kIsDd<Scalar> && absorbed.low != nullptr) subtract(absorbed.low);
      }
    }
  }
  const auto clear = [&](auto&& block) {
    block(tile.high).setZero();
    if constexpr (kIsDd<Scalar>) block(tile.low).setZero();
  };
  clear([&](MatrixXd& part) { return part.middleRows(tile.rows, tile.padded - tile.rows); });
  for (const Index j : absorbed.explained) clear([&](MatrixXd& part) { return part.col(j); });
}

/// Counts the rows with weight and sums the logarithms of their root weights, at the price of one
/// logarithm: significands are multiplied, and exponents added.
template <class Scalar>
void tally_weights(Tile<Scalar>& tile) {
  constexpr auto kOne = std::bit_cast<std::uint64_t>(1.0);
  Vec significands = broadcast(1);
  Vec live{};
  Bits exponents{};
  for (Index i = 0; i < tile.padded; i += kLanes) {
    const Vec root = load(tile.high.data() + i);
    const auto bits = std::bit_cast<Bits>(root != 0 ? root : broadcast(1));
    live += root != 0 ? broadcast(1) : Vec{};
    significands *= std::bit_cast<Vec>((bits << 12U >> 12U) | kOne);
    exponents += bits >> 52U;
  }
  double product = 1;
  Index exponent = -1023 * tile.padded;
  for (Index lane = 0; lane < kLanes; ++lane) {
    product *= significands[lane];
    exponent += static_cast<Index>(exponents[lane]);
  }
  tile.live = static_cast<Index>(sum_lanes(live));
  tile.log_roots = std::log(product) + static_cast<double>(exponent) * std::numbers::ln2;
}

/// A root weight is rounded to float64 even in double-double. That moves each weight by one part in
/// 10¹⁶, and so the answer by as little of its standard error.
template <class Scalar>
void weigh(Index columns, Tile<Scalar>& tile) {
  const Index padded = tile.padded;
  const double* roots = tile.high.data();
  tally_weights(tile);
  for (Index j = 1; j < columns; ++j) {
    const auto column = tile.column(j);
    for (Index i = 0; i < padded; i += kLanes) {
      const Vec root = load(roots + i);
      const Pack<Scalar> value = column[i] * root;
      const auto unless_dropped = [&](Vec part) { return root != 0 ? part : Vec{}; };
      if constexpr (kIsDd<Scalar>) {
        column.set(i, {unless_dropped(value.high), unless_dropped(value.low)});
      } else {
        column.set(i, unless_dropped(value));
      }
    }
  }
}

}  // namespace

Design::Design(const Table& table, const Basis& basis)
    : table_(table), basis_(basis), factors_(basis.variables(), 3) {
  for (Index v = 0; v < basis.variables(); ++v) {
    factors_.row(v) << scaled(1.0, basis.axes[v].exponent), basis.axes[v].offset(), 0;
  }
}

void Design::read_root_weights(Rows rows, double* out) const {
  if (table_.weights) {
    const double scale = scaled(1.0, basis_.weight_exponent);
    table_.weights->read(rows, Destination::plain(out));
    for (Index i = 0; i < rows.count; ++i) out[i] = std::sqrt(out[i]) * scale;
  } else {
    std::fill_n(out, rows.count, 1.0);
  }
  if (table_.keep == nullptr) return;
  for (Index i = 0; i < rows.count; ++i) out[i] = table_.keep[rows[i]] ? out[i] : 0;
}

template <class Scalar>
void Design::read(Rows rows, Tile<Scalar>& tile) const {
  tile.set_rows(rows.count);
  const auto clear_last_group = [&](Index j) {
    if (tile.padded == tile.rows) return;
    std::fill_n(&tile.high(tile.padded - kRowGroup, j), kRowGroup, 0.0);
  };
  const auto clear_low = [&](Index j) {
    if constexpr (kIsDd<Scalar>) tile.low.col(j).head(tile.padded).setZero();
  };
  if (table_.weighted() || tile.ones != rows.count) {
    clear_last_group(0);
    clear_low(0);
    read_root_weights(rows, tile.high.data());
    tile.ones = table_.weighted() ? -1 : rows.count;
  }

  Index variable = 0;
  const auto read_field = [&](const Field& field) {
    if (field.width == 0) return;
    const Index first = basis_.column_of(variable);
    for (Index j = first; j < first + field.width; ++j) clear_last_group(j), clear_low(j);
    const auto column = tile.column(first);
    // In double-double the offset is subtracted afterwards, without rounding.
    field.read(rows, {column.high, column.low, tile.high.rows(), &factors_(variable, 0),
                      &factors_(variable, kIsDd<Scalar> ? 2 : 1)});
    variable += field.width;
  };
  for (const Field& field : table_.features) read_field(field);
  for (const Field& field : table_.targets) read_field(field);

  if constexpr (kIsDd<Scalar>) {
    for (Index v = 0; v < variable; ++v) {
      if (factors_(v, 1) == 0) continue;
      const auto column = tile.column(basis_.column_of(v));
      const Vec step = broadcast(-factors_(v, 1));
      for (Index i = 0; i < rows.count; i += kLanes) column.set(i, column[i] + step);
      for (Index i = rows.count; i < tile.padded; ++i) column.high[i] = column.low[i] = 0;
    }
  }
}

template <class Scalar>
void Design::fill(Rows rows, Tile<Scalar>& tile) const {
  read(rows, tile);
  raise_to_powers(*basis_.terms, tile);
  if (table_.absorbed) subtract_effects(*table_.absorbed, rows, tile);
  if (table_.weighted()) weigh(columns(), tile);
}

void Design::locate(Rows rows, std::vector<Span>& spans) const {
  spans.clear();
  if (basis_.variables() < 4) return;  // reading such rows looks a whole tile ahead by itself
  for (const Field& field : table_.features) field.locate(rows, spans);
  for (const Field& field : table_.targets) field.locate(rows, spans);
  if (table_.weights) table_.weights->locate(rows, spans);
}

template void Design::read(Rows, Tile<double>&) const;
template void Design::read(Rows, Tile<Dd>&) const;
template void Design::fill(Rows, Tile<double>&) const;
template void Design::fill(Rows, Tile<Dd>&) const;

}  // namespace gramfit
