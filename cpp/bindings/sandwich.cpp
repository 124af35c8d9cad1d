#include "bindings/levels.h"
#include "gramfit/model/covariance.h"

namespace gramfit::bindings {

void bind_sandwich(py::module_& module) {
  module.def("row_meat",
             [](const Solution& solution, const Covariance& classical, const py::tuple& data,
                Index target, int leverage_power, Index lags, Index threads) {
               const Table table = to_table(data);
               Meat meat = run_released(threads, [&](const Workers& w) {
                 const Scores scores(solution, classical, table, target);
                 return lags > 0 ? scores.lagged(lags, w) : scores.independent(leverage_power, w);
               });
               return py::make_tuple(meat.products, meat.lone, meat.head, meat.tail);
             });

  module.def("cluster_scores",
             [](const Solution& solution, const Covariance& classical, const py::tuple& data,
                Index target, const py::list& clusters, Index threads) {
               const Table table = to_table(data);
               const FactorCodes codes = to_factors(clusters);
               return run_released(threads, [&](const Workers& w) {
                 return Scores(solution, classical, table, target).by_cluster(codes, w);
               });
             });

  module.def("outer_sum", [](const Eigen::Ref<const MatrixXd>& scores, Index threads) {
    return run_released(threads, [&](const Workers& w) { return outer_sum(scores, w); });
  });

  module.def(
      "robust_covariance", [](const Solution& solution, const Covariance& classical, Index target,
                              const MatrixXd& products, const VectorXd& lone, Index threads) {
        Covariance robust = run_released(threads, [&](const Workers& w) {
          return robust_covariance(solution, classical, target, {products, lone}, w);
        });
        return std::pair(std::move(robust), scaled(1.0, -solution.basis.target_exponent(target)));
      });
}

}  // namespace gramfit::bindings
