#include "gramfit/model/selection.h"

#include "bindings/bindings.h"

namespace gramfit::bindings {

void bind_selection(py::module_& module) {
  module.def("held_out_norms", [](const std::shared_ptr<const Gram>& train, const Gram& test,
                                  const Objective& objective, const std::vector<double>& l2s,
                                  const std::vector<double>& l1s, Index threads) {
    return run_released(threads, [&](const Workers& w) {
      return held_out_norms(train, test, objective, l2s, l1s, w);
    });
  });

  module.def("leave_one_out", [](const Solution& reference, const Spread& spread, MatrixXd rotation,
                                 MatrixXd shrinkage, std::vector<MatrixXd> moves,
                                 const py::tuple& data, Eigen::Ref<MatrixXd> out, Index threads) {
    const Table table = to_table(data);
    const RidgePath path{std::move(rotation), std::move(shrinkage), std::move(moves)};
    run_released(threads,
                 [&](const Workers& w) { leave_one_out(reference, spread, path, table, out, w); });
  });
}

}  // namespace gramfit::bindings
