// What the scikit-learn estimators need beyond the solvers.
#include "bindings/bindings.h"
#include "gramfit/gram/by_target.h"
#include "gramfit/gram/certified.h"
#include "gramfit/iterate/row_descent.h"
#include "gramfit/solve/solution.h"

namespace gramfit::bindings {
namespace {

/// The memory of a C-ordered array of T, or null for None. Nothing is converted.
template <class T>
const T* items_of(py::handle array) {
  if (array.is_none()) return nullptr;
  if (!py::isinstance<py::array_t<T, py::array::c_style>>(array)) {
    throw py::type_error("an array has the wrong type or layout");
  }
  return static_cast<const T*>(py::reinterpret_borrow<py::array>(array).data());
}

/// Views (features, targets, weights, held_out), where sparse features are (starts, columns,
/// values).
Examples to_examples(const py::tuple& data) {
  Examples examples{.targets = items_of<double>(data[1]),
                    .weights = items_of<double>(data[2]),
                    .held_out = items_of<bool>(data[3])};
  if (py::isinstance<py::tuple>(data[0])) {
    const py::tuple parts = data[0];
    examples.features = SparseRows{items_of<std::int64_t>(parts[0]),
                                   items_of<std::int32_t>(parts[1]), items_of<double>(parts[2])};
  } else if (py::isinstance<py::array_t<float>>(data[0])) {
    examples.features = DenseRows<float>{items_of<float>(data[0])};
  } else {
    examples.features = DenseRows<double>{items_of<double>(data[0])};
  }
  return examples;
}

}  // namespace

void bind_estimators(py::module_& module) {
  py::class_<StepRule>(module, "StepRule", py::module_local())
      .def(py::init<double, double, double, double, double, double>(), py::arg("l2"), py::arg("l1"),
           py::arg("intercept_rate"), py::arg("power"), py::arg("delay"), py::arg("average_from"));

  py::class_<RowDescent>(module, "RowDescent", py::module_local())
      .def(py::init<Index, const StepRule&, const VectorXd&, const VectorXd&, double>())
      .def("params", &RowDescent::params)
      .def("average", &RowDescent::average)
      .def("epoch", [](RowDescent& run, const py::tuple& data, double rate,
                       std::optional<std::uint32_t> seed) {
        const Examples examples = to_examples(data);
        return run_released(1, [&](const Workers& w) {
          if (seed) run.shuffle(*seed);
          return run.epoch(examples, rate, w);
        });
      });

  module.def("by_target", [](const CertifiedGram& gram) {
    std::vector<CertifiedGram> grams;
    for (Gram& own : by_target(*gram)) {
      grams.emplace_back(std::make_shared<const Gram>(std::move(own)), Workers{});
    }
    return grams;
  });

  module.def("solution_of", [](const TermsPtr& terms, const MatrixXd& params) {
    const Matrix<Dd> wide = params.cast<Dd>();
    return Solution(Basis::raw(terms, params.cols()), Shifted<Dd>(wide), Raw<Dd>(wide), {});
  });

  // It keeps what predictions and R² need. Its rank is unknown, as after any run without sums.
  module.def("without_sums", [](Solution solution, bool centred) {
    solution.total_norms = solution.totals(centred);
    solution.centred = centred;
    solution.gram.reset();
    solution.feature_root = MatrixXd();
    solution.rank = -1;
    return solution;
  });
}

}  // namespace gramfit::bindings
