#include "bindings/bindings.h"
#include "gramfit/many/ranges.h"
#include "gramfit/table/order.h"

namespace gramfit::bindings {
namespace {

using Doubles = py::array_t<double, py::array::c_style>;

std::span<const Index> view(const Indices& indices) {
  return {indices.data(), indices.data() + indices.size()};
}
std::span<Index> view(Indices& indices) {
  return {indices.mutable_data(), indices.mutable_data() + indices.size()};
}

/// Returns (params, errors, r2, status, shifts, shifted, unknown); the last three are empty unless
/// `predictable`.
py::tuple fit_many(const py::tuple& data, const std::optional<Indices>& order,
                   const Indices& starts, const Indices& ends, const std::optional<Indices>& slots,
                   Index min_rows, const TermsPtr& terms, const Objective& objective,
                   bool predictable, Index threads) {
  const Table table = to_table(data);
  const Ranges ranges{to_rows(table, order), view(starts), view(ends), min_rows,
                      slots ? slots->data() : nullptr};
  const Index targets = total_width(table.targets);
  const Index kept = predictable ? ranges.size() : 0;
  Doubles params({ranges.size(), terms->size(), targets});
  Doubles errors({ranges.size(), terms->size(), targets});
  Doubles r2({ranges.size(), targets});
  py::array_t<std::uint8_t> status(ranges.size());
  const auto zeros = [](auto... shape) -> Doubles {
    return py::module_::import("numpy").attr("zeros")(py::make_tuple(shape...));
  };
  Doubles shifts = zeros(kept, table.variables());
  Doubles shifted = zeros(kept, terms->size(), targets, 2);
  Doubles unknown = zeros(kept, terms->size(), 2);
  const RangeFits out{params.mutable_data(),
                      errors.mutable_data(),
                      r2.mutable_data(),
                      reinterpret_cast<Status*>(status.mutable_data()),
                      predictable ? shifts.mutable_data() : nullptr,
                      predictable ? reinterpret_cast<Dd*>(shifted.mutable_data()) : nullptr,
                      predictable ? reinterpret_cast<Dd*>(unknown.mutable_data()) : nullptr};
  run_released(threads,
               [&](const Workers& w) { fit_ranges(table, ranges, terms, objective, out, w); });
  return py::make_tuple(params, errors, r2, status, shifts, shifted, unknown);
}

template <class Code>
py::tuple sorted_rows(const py::array_t<Code, py::array::c_style>& codes, Index count) {
  Indices order(codes.size());
  Indices bounds(count + 1);
  sort_by_code(std::span(codes.data(), codes.size()), view(bounds), order.mutable_data());
  return py::make_tuple(order[py::slice(0, bounds.at(count), 1)], bounds);
}

}  // namespace

void bind_many(py::module_& module) {
  module.def("fit_ranges", &fit_many);

  module.def(
      "predict_ranges",
      [](const py::tuple& data, const Indices& codes, const TermsPtr& terms, const Doubles& shifts,
         const Doubles& shifted, const Doubles& unknown, Eigen::Ref<MatrixXd> out, Index threads) {
        const Table table = to_table(data);
        run_released(threads, [&](const Workers& w) {
          predict_ranges(table, codes.data(), terms, shifts.data(),
                         reinterpret_cast<const Dd*>(shifted.data()),
                         reinterpret_cast<const Dd*>(unknown.data()), out, w);
        });
      });

  module.def("sort_by_code", &sorted_rows<Index>);
  module.def("sort_by_code", &sorted_rows<std::uint8_t>);

  // Differences of integer times are taken without sign, where they cannot overflow.
  module.def("narrow_to_span", [](const Indices& times, std::uint64_t span, Indices& starts) {
    narrow_to_span(times.data(), span, view(starts));
  });
  module.def("narrow_to_span", [](const Doubles& times, double span, Indices& starts) {
    narrow_to_span(times.data(), span, view(starts));
  });
}

}  // namespace gramfit::bindings
