#include <tuple>
#include <utility>

#include "bindings/bindings.h"
#include "gramfit/model/diagnostics.h"

namespace gramfit::bindings {

void bind_analysis(py::module_& module) {
  module.def("contrasts", [](const Solution& solution, const Covariance& covariance, Index target,
                             const MatrixXd& restrictions, const VectorXd& values) {
    Contrasts result = run_released(1, [&](const Workers&) {
      return contrasts(solution, covariance, target, restrictions, values);
    });
    return std::pair(std::move(result.gaps), std::move(result.errors));
  });
  module.def("influence", [](const Solution& solution, const Covariance& classical,
                             const py::tuple& data, Index threads) {
    const Table table = to_table(data);
    Influence rows = run_released(
        threads, [&](const Workers& w) { return influence(solution, classical, table, w); });
    return std::tuple(std::move(rows.residuals), std::move(rows.leverage),
                      std::move(rows.studentized), std::move(rows.cooks));
  });
  module.def("slopes", [](const Solution& solution, Index feature, const py::tuple& data,
                          Eigen::Ref<MatrixXd> out, Index threads) {
    const Table table = to_table(data);
    run_released(threads, [&](const Workers& w) { slopes(solution, feature, table, out, w); });
  });
}

}  // namespace gramfit::bindings
