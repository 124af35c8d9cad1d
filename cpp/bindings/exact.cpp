#include "gramfit/solve/exact.h"

#include "bindings/bindings.h"
#include "gramfit/model/covariance.h"
#include "gramfit/model/predict.h"

namespace gramfit::bindings {
namespace {

void bind_gram(py::module_& module) {
  py::class_<CertifiedGram>(module, "Gram", py::module_local())
      .def_property_readonly("rows", [](const CertifiedGram& gram) { return gram->rows; })
      .def("total_weight", [](const CertifiedGram& gram) { return gram->total_weight(); })
      .def("target_norms", [](const CertifiedGram& gram) { return gram->target_norms(true); })
      .def("plus",
           [](const CertifiedGram& gram, const py::tuple& data, Index threads) {
             const Table table = to_table(data);
             return run_released(
                 threads, [&](const Workers& w) { return gram.plus(table, table.all(), w); });
           })
      .def("solve", [](const CertifiedGram& gram, const Objective& objective, Index threads) {
        return run_released(threads, [&](const Workers& w) { return solve(gram, objective, w); });
      });

  module.def("gram", [](const py::tuple& data, const TermsPtr& terms, Index threads) {
    const Table table = to_table(data);
    return run_released(
        threads, [&](const Workers& w) { return CertifiedGram(table, table.all(), terms, w); });
  });
  module.def("targets_gram", [](const py::tuple& data, Index threads) {
    const Table table = to_table(data);
    return run_released(threads,
                        [&](const Workers& w) { return targets_gram(table, table.all(), w); });
  });
  module.def("merge", [](const std::vector<CertifiedGram>& parts, const TermsPtr& terms,
                         Index threads) {
    return run_released(threads, [&](const Workers& w) { return CertifiedGram(parts, terms, w); });
  });
}

const std::shared_ptr<const Gram>& gram_of(const Solution& solution) {
  if (!solution.gram) throw std::invalid_argument("the fit kept no sums");
  return solution.gram;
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

/// (predictions, whether all are finite), without an axis of targets if `flat`.
py::tuple predictions(const Solution& solution, const py::tuple& data, bool flat, Index threads) {
  using Columns = py::array_t<double, py::array::f_style>;
  const Table table = to_table(data);
  const Index targets = solution.params.cols();
  Columns out = flat ? Columns(table.rows) : Columns({table.rows, targets});
  auto values = MatrixXd::Map(out.mutable_data(), table.rows, targets);
  const auto job = [&](const Workers& w) { return predict(solution, table, values, w); };
  const bool finite = run_released(threads, job);
  return py::make_tuple(std::move(out), finite);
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
      .def_property_readonly("has_gram", [](const Solution& s) { return s.gram != nullptr; })
      .def_property_readonly("log_weights",
                             [](const Solution& s) { return gram_of(s)->log_weights; })
      .def("gram",
           [](const Solution& s, Index threads) {
             return run_released(threads,
                                 [&](const Workers& w) { return CertifiedGram(gram_of(s), w); });
           })
      .def("feature_root",
           [](const Solution& s, bool intercept, Index threads) {
             return run_released(threads, [&](const Workers& w) {
               return s.gram ? feature_root(*s.gram, intercept, w) : s.feature_root;
             });
           })
      .def("covariance",
           [](const Solution& s, bool intercept, Index threads) {
             return run_released(threads, [&](const Workers& w) {
               return classical_covariance(gram_of(s), {.intercept = intercept}, w);
             });
           })
      .def("spans_constant",
           [](const Solution& s, Index threads) {
             return run_released(threads, [&](const Workers& w) { return spans_constant(s, w); });
           })
      .def("r2", &Solution::r2)
      .def("total_norms", &Solution::totals)
      .def("whitened", &whitened)
      .def("predict", &predictions)
      .def("measure", [](const Solution& solution, const py::tuple& data, Index threads) {
        const Table table = to_table(data);
        return run_released(threads, [&](const Workers& w) {
          return residual_norms(solution, table, table.all(), w);
        });
      });

  // The flag spares the usual, untroubled fit any further call.
  module.def("least_squares", [](const py::tuple& data, const Terms& terms,
                                 const Objective& objective, bool mergeable, Index threads) {
    const Table table = to_table(data);
    Solution solution = run_released(threads, [&](const Workers& w) {
      return least_squares(table, table.all(), terms.shared_from_this(), objective, mergeable, w);
    });
    const bool plain =
        solution.gram && solution.undetermined.empty() && solution.digits >= kWantedDigits;
    return std::pair(std::move(solution), plain);
  });
}

void bind_covariance(py::module_& module) {
  py::class_<Covariance>(module, "Covariance", py::module_local())
      .def_property_readonly("rank", [](const Covariance& c) { return c.root.values.cols(); })
      .def("params_root", &params_root)
      .def("prediction_errors",
           [](const Covariance& c, const py::tuple& data, Eigen::Ref<VectorXd> out, Index threads) {
             const Table table = to_table(data);
             run_released(threads, [&](const Workers& w) { prediction_errors(c, table, out, w); });
           });
}

}  // namespace

void bind_exact(py::module_& module) {
  py::class_<Objective>(module, "Objective", py::module_local())
      .def(py::init<bool, double, double, bool, bool>(), py::arg("intercept"), py::arg("l2") = 0.0,
           py::arg("l1") = 0.0, py::arg("positive") = false, py::arg("penalize_intercept") = false);
  bind_covariance(module);
  bind_gram(module);
  bind_solution(module);
}

}  // namespace gramfit::bindings
