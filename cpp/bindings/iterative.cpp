#include "bindings/bindings.h"
#include "gramfit/iterate/solvers.h"

namespace gramfit::bindings {
namespace {

/// (solution, converged, steps, (params, gradient_norm2, score, loss))
py::tuple to_python(Run run) {
  const py::tuple history =
      py::make_tuple(to_array(std::move(run.params)), to_array(std::move(run.gradient_norm2)),
                     to_array(std::move(run.score)), to_array(std::move(run.loss)));
  return py::make_tuple(std::move(run.solution), run.converged, run.steps, history);
}

template <class Job>
py::tuple run_reporting(const Schedule& schedule, const py::function& report, Index threads,
                        Job job) {
  return to_python(run_released(threads, job, [&] { report(schedule.steps->load()); }));
}

}  // namespace

void bind_iterative(py::module_& module) {
  py::class_<Schedule>(module, "Schedule", py::module_local())
      .def(py::init<std::optional<double>, double, MatrixXd, double, std::optional<double>, Index,
                    Index, Index>());

  py::class_<Source>(module, "Source", py::module_local())
      .def(py::init<MatrixXd, double, VectorXd, VectorXd, double>())
      .def("sample", [](const Source& source, Index rows, const Random::State& state) {
        const ReleasedGil released;
        Sample sample(source, rows);
        Random random(state);
        sample.draw(random);
        return sample.release();
      });

  py::class_<StreamedSgd>(module, "StreamedSgd", py::module_local())
      .def(py::init<const TermsPtr&, const Objective&, const Schedule&>())
      .def("step",
           [](StreamedSgd& run, const py::tuple& data, Index threads) {
             const Table table = to_table(data);
             return run_released(threads, [&](const Workers& w) { return run.step(table, w); });
           })
      .def("finish", [](StreamedSgd& run, bool exhausted, Index threads) {
        return to_python(
            run_released(threads, [&](const Workers& w) { return run.finish(exhausted, w); }));
      });

  module.def("mean_score", &mean_score);

  module.def("gradient_descent",
             [](const CertifiedGram& gram, const Objective& objective, const Schedule& schedule,
                const py::function& report, Index threads) {
               return run_reporting(schedule, report, threads, [&](const Workers& w) {
                 return gradient_descent(gram, objective, schedule, w);
               });
             });

  module.def("sgd", [](const std::variant<py::tuple, Source>& rows, const Random::State& state,
                       const TermsPtr& terms, const Objective& objective, const Schedule& schedule,
                       const py::function& report, Index threads) {
    const auto run_on = [&](const auto& data) {
      return run_reporting(schedule, report, threads, [&](const Workers& w) {
        return sgd(data, Random(state), terms, objective, schedule, w);
      });
    };
    return rows.index() == 0 ? run_on(to_table(std::get<0>(rows))) : run_on(std::get<1>(rows));
  });
}

}  // namespace gramfit::bindings
