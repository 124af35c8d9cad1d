#include "bindings/bindings.h"
#include "gramfit/model/leave_one_out.h"

namespace gramfit::bindings {
namespace {

py::tuple to_python(HeldOut result) {
  return py::make_tuple(std::move(result.mse), std::move(result.r2), std::move(result.weights),
                        std::move(result.whole));
}

}  // namespace

void bind_selection(py::module_& module) {
  py::class_<Grid>(module, "Grid", py::module_local())
      .def(py::init<std::vector<TermsPtr>, TermsPtr, std::vector<double>, std::vector<double>,
                    Objective>())
      .def_readwrite("path_l2s", &Grid::path_l2s);

  module.def("validate_folds", [](const py::tuple& data, const Indices& order,
                                  const std::vector<Index>& bounds, const Grid& grid,
                                  Index threads) {
    const Table table = to_table(data);
    const Rows rows = to_rows(table, order);
    return to_python(run_released(
        threads, [&](const Workers& w) { return cross_validate(table, rows, bounds, grid, w); }));
  });

  module.def("validate_splits", [](const py::tuple& data,
                                   const std::vector<std::pair<Indices, Indices>>& pairs,
                                   const Grid& grid, Index threads) {
    const Table table = to_table(data);
    std::vector<std::pair<Rows, Rows>> splits;
    splits.reserve(pairs.size());
    for (const auto& [train, test] : pairs) {
      splits.emplace_back(to_rows(table, train), to_rows(table, test));
    }
    return to_python(run_released(
        threads, [&](const Workers& w) { return cross_validate(table, splits, grid, w); }));
  });

  module.def("leave_one_out",
             [](const py::tuple& data, const Grid& grid, Eigen::Ref<MatrixXd> errors,
                Eigen::Ref<MatrixXd> residuals, Index threads) {
               const Table table = to_table(data);
               return run_released(threads, [&](const Workers& w) {
                 return leave_one_out(table, grid, {errors, residuals}, w);
               });
             });
}

}  // namespace gramfit::bindings
