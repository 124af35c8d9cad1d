#include "gramfit/solve/exact.h"

#include "bindings/bindings.h"
#include "gramfit/gram/merge.h"
#include "gramfit/gram/passes.h"
#include "gramfit/model/covariance.h"
#include "gramfit/model/predict.h"

namespace gramfit::bindings {
namespace {

using GramPtr = std::shared_ptr<const Gram>;

void bind_gram(py::module_& module) {
  py::class_<Gram, py::smart_holder>(module, "Gram", py::module_local())
      .def_readonly("rows", &Gram::rows)
      .def_readonly("log_weights", &Gram::log_weights)
      .def("total_weight", &Gram::total_weight)
      .def("target_norms", &Gram::target_norms)
      .def("feature_root",
           [](const Gram& gram, bool intercept, Index threads) {
             return run_released(
                 threads, [&](const Workers& w) { return feature_root(gram, intercept, w); });
           })
      .def("spread",
           [](const Gram& gram, const Objective& objective, Index threads) {
             return run_released(
                 threads, [&](const Workers& w) { return classical_spread(gram, objective, w); });
           })
      .def("solve", [](const GramPtr& gram, const Objective& objective, Index threads) {
        return run_released(threads, [&](const Workers& w) { return solve(gram, objective, w); });
      });

  module.def("gram", [](const py::tuple& data, const TermsPtr& terms,
                        const std::optional<Indices>& indices, Index threads) {
    const Table table = to_table(data);
    const Rows rows = to_rows(table, indices);
    return run_released(threads,
                        [&](const Workers& w) { return faithful_gram(table, rows, terms, w); });
  });
  module.def("targets_gram", [](const py::tuple& data, Index threads) {
    const Table table = to_table(data);
    return run_released(threads, [&](const Workers& w) { return targets_gram(table, w); });
  });
  module.def(
      "merge", [](const std::vector<const Gram*>& parts, const TermsPtr& terms, Index threads) {
        return run_released(threads, [&](const Workers& w) { return merge(parts, terms, w); });
      });
}

/// The parameters from term `first` on as a read-only array, without an axis of targets if `flat`.
py::array user_params(const Solution& solution, Index first, bool flat) {
  const Index rows = solution.params.rows() - first;
  const Index targets = solution.params.cols();
  py::array_t<double> array =
      flat ? py::array_t<double>(rows) : py::array_t<double>({rows, targets});
  MatrixXd::Map(array.mutable_data(), targets, rows) = solution.params.bottomRows(rows).transpose();
  py::detail::array_proxy(array.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
  return array;
}

void bind_solution(py::module_& module) {
  py::class_<Solution>(module, "Solution", py::module_local())
      .def_readonly("params", &Solution::params)
      .def("user_params", &user_params)
      .def_readonly("rows", &Solution::rows)
      .def_readonly("residual_norms", &Solution::residual_norms)
      .def_readonly("rank", &Solution::rank)
      .def_readonly("undetermined", &Solution::undetermined)
      .def_readonly("digits", &Solution::digits)
      .def_readonly("steps", &Solution::steps)
      .def_readonly("duality_gaps", &Solution::duality_gaps)
      .def_readonly("gram", &Solution::gram)
      .def_readonly("feature_root", &Solution::feature_root)
      .def("total_norms", &Solution::totals)
      .def("whitened", &whitened)
      .def("predict",
           [](const Solution& solution, const py::tuple& data, Eigen::Ref<MatrixXd> out,
              Index threads) {
             const Table table = to_table(data);
             return run_released(
                 threads, [&](const Workers& w) { return predict(solution, table, out, w); });
           })
      .def("measure", [](const Solution& solution, const py::tuple& data, Index threads) {
        const Table table = to_table(data);
        return run_released(threads,
                            [&](const Workers& w) { return residual_norms(solution, table, w); });
      });

  // The flag spares the usual, untroubled fit any further call.
  module.def("least_squares", [](const py::tuple& data, const Terms& terms,
                                 const Objective& objective, Index threads) {
    const Table table = to_table(data);
    Solution solution = run_released(threads, [&](const Workers& w) {
      return least_squares(table, table.all(), terms.shared_from_this(), objective, w);
    });
    const bool plain =
        solution.gram && solution.undetermined.empty() && solution.digits >= kWantedDigits;
    return std::pair(std::move(solution), plain);
  });
}

void bind_spread(py::module_& module) {
  py::class_<Spread>(module, "Spread", py::module_local())
      .def_property_readonly("rank", [](const Spread& spread) { return spread.root.cols(); })
      .def("params_root", &Spread::params_root)
      .def(
          "prediction_errors",
          [](const Spread& spread, const py::tuple& data, Eigen::Ref<VectorXd> out, Index threads) {
            const Table table = to_table(data);
            run_released(threads,
                         [&](const Workers& w) { spread.prediction_errors(table, out, w); });
          })
      .def("robust", [](const Spread& classical, const Solution& solution, const py::tuple& data,
                        Index target, int leverage_power, const std::optional<Indices>& clusters,
                        Index lags, Index threads) {
        const Table table = to_table(data);
        Sandwich sandwich{.leverage_power = leverage_power, .lags = lags};
        if (clusters) sandwich.clusters = std::span(clusters->data(), clusters->size());
        Spread spread = run_released(threads, [&](const Workers& w) {
          return robust_spread(solution, classical, table, target, sandwich, w);
        });
        const int exponent =
            solution.basis.target(target).exponent + solution.basis.weight_exponent;
        return std::pair(std::move(spread), scaled(1.0, -exponent));
      });
}

}  // namespace

void bind_exact(py::module_& module) {
  py::class_<Objective>(module, "Objective", py::module_local())
      .def(py::init<bool, double, double, bool, bool>(), py::arg("intercept"), py::arg("l2") = 0.0,
           py::arg("l1") = 0.0, py::arg("positive") = false, py::arg("penalize_intercept") = false);
  bind_spread(module);
  bind_gram(module);
  bind_solution(module);
}

}  // namespace gramfit::bindings
