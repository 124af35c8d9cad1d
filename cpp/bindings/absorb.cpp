#include "bindings/levels.h"
#include "gramfit/absorb/absorber.h"
#include "gramfit/gram/passes.h"
#include "gramfit/gram/recode.h"

namespace gramfit::bindings {
namespace {

template <class T>
py::array_t<T> copied(const std::vector<T>& values) {
  return py::array_t<T>(std::ssize(values), values.data());
}

template <class T>
void copy_from(py::handle plain, std::vector<T>& values) {
  const auto array = plain.cast<py::array_t<T, py::array::c_style>>();
  values.assign(array.data(), array.data() + array.size());
}

/// States are only for the way between a cluster's workers, and are not checked.
void bind_incidence(py::module_& module) {
  py::class_<Incidence, py::smart_holder>(module, "Incidence", py::module_local())
      .def(py::init([](const py::tuple& data, int weight_exponent, Index threads) {
        const Table table = to_table(data);
        return run_released(threads,
                            [&](const Workers& w) { return Incidence(table, weight_exponent, w); });
      }))
      .def(py::init([](const py::list& state) {
        Incidence incidence;
        copy_from(state[0], incidence.starts);
        copy_from(state[1], incidence.counts);
        for (std::size_t i = 2; i < state.size(); ++i) {
          const py::tuple parts = state[i];
          auto& table = incidence.tables.emplace_back(
              CrossTable{parts[0].cast<Index>(), parts[1].cast<Index>()});
          copy_from(parts[2], table.starts);
          copy_from(parts[3], table.levels);
          copy_from(parts[4], table.weights);
          copy_from(parts[5], table.counts);
        }
        return incidence;
      }))
      .def("state",
           [](const Incidence& incidence) {
             py::list state;
             state.append(copied(incidence.starts));
             state.append(copied(incidence.counts));
             for (const CrossTable& t : incidence.tables) {
               state.append(py::make_tuple(t.major, t.minor, copied(t.starts), copied(t.levels),
                                           copied(t.weights), copied(t.counts)));
             }
             return state;
           })
      .def("plus",
           [](const Incidence& a, const Incidence& b) {
             return run_released(1, [&](const Workers&) { return Incidence(a, b); });
           })
      .def("census", [](const Incidence& incidence) {
        Core core = run_released(1, [&](const Workers&) { return Core(incidence); });
        return py::make_tuple(copied(incidence.counts), to_array(std::move(core.counts)),
                              core.singletons, core.components);
      });
}

using BasisState = std::pair<std::vector<std::pair<double, int>>, int>;

void bind_within_sums(py::module_& module) {
  py::class_<WithinSums>(module, "WithinSums", py::module_local())
      .def(py::init([](const py::tuple& data, const TermsPtr& terms, const BasisState& state,
                       int precision, Index threads) {
        const Table table = to_table(data);
        Basis basis{.terms = terms, .weight_exponent = state.second};
        for (const auto& [shift, exponent] : state.first) basis.axes.push_back({shift, exponent});
        return run_released(threads, [&](const Workers& w) {
          return WithinSums(table, basis, static_cast<Precision>(precision), w);
        });
      }))
      .def(py::init([](const py::list& state) {
        WithinSums sums;
        if (state.empty()) return sums;
        sums.gram = restored_gram(state[0], Terms::linear(state[1].cast<Index>()));
        sums.gram.rounding.units = state[2].cast<VectorXd>();
        sums.gram.rounding.log_sizes = state[3].cast<VectorXd>();
        sums.gram.rounding.nonzeros = state[4].cast<VectorXd>();
        sums.levels.high = state[5].cast<MatrixXd>();
        sums.levels.low = state[6].cast<MatrixXd>();
        return sums;
      }))
      .def("state",
           [](const WithinSums& sums) {
             const Gram& gram = sums.gram;
             if (gram.rows == 0) return py::list();
             Gram columns = gram;  // the absorber knows their basis
             columns.basis = Basis::raw(Terms::linear(gram.terms() - 1), gram.sums.targets());
             columns.rounding = {};
             return py::list(py::make_tuple(gram_state(columns), gram.terms() - 1,
                                            gram.rounding.units, gram.rounding.log_sizes,
                                            gram.rounding.nonzeros, sums.levels.high,
                                            sums.levels.low));
           })
      .def("plus", [](const WithinSums& a, const WithinSums& b) {
        return run_released(1, [&](const Workers&) {
          WithinSums total = a;
          total.add(b);
          return total;
        });
      });
}

void bind_absorber(py::module_& module) {
  py::class_<Absorber>(module, "Absorber", py::module_local())
      .def(py::init([](const CertifiedGram& total) { return new Absorber(total.shared()); }))
      .def(py::init([](const py::tuple& data, const TermsPtr& terms, Index threads) {
        const Table table = to_table(data);
        return run_released(threads, [&](const Workers& w) {
          const std::shared_ptr<const Gram> total = Passes(table, table.all(), terms, w).gram;
          require_rows(total->rows);
          return new Absorber(total);
        });
      }))
      .def_property_readonly("basis",
                             [](const Absorber& absorber) {
                               const Basis& basis = absorber.total().basis;
                               BasisState state({}, basis.weight_exponent);
                               for (const auto [shift, exponent] : basis.axes) {
                                 state.first.emplace_back(shift, exponent);
                               }
                               return state;
                             })
      .def_property_readonly("precision",
                             [](const Absorber& a) { return static_cast<int>(a.precision()); })
      .def_property_readonly("high", [](const Absorber& a) -> auto& { return a.effects().high; })
      .def_property_readonly("low", [](const Absorber& a) -> auto& { return a.effects().low; })
      .def_property_readonly("explained", &Absorber::explained)
      .def("total_norms", [](const Absorber& a) { return a.counted().target_norms(true); })
      .def("count_only",
           [](Absorber& a, const CertifiedGram& rows) { a.count_only(rows.shared()); })
      .def("start",
           [](Absorber& absorber, const std::shared_ptr<const Incidence>& incidence,
              WithinSums& sums, Index threads) {
             run_released(threads,
                          [&](const Workers& w) { absorber.start(incidence, std::move(sums), w); });
           })
      .def("take",
           [](Absorber& absorber, WithinSums& sums, Index threads) {
             return run_released(
                 threads, [&](const Workers& w) { return absorber.take(std::move(sums), w); });
           })
      .def("solve",
           [](const Absorber& absorber, const CertifiedGram& gram, const Objective& objective,
              Index threads) {
             return run_released(
                 threads, [&](const Workers& w) { return absorber.solve(gram, objective, w); });
           })
      .def("fitted_effects", [](const Absorber& absorber, const Solution& solution) {
        return run_released(1, [&](const Workers&) { return absorber.fitted_effects(solution); });
      });
}

}  // namespace

void bind_absorb(py::module_& module) {
  bind_incidence(module);
  bind_within_sums(module);
  bind_absorber(module);
  module.def("recoded", [](const CertifiedGram& gram, const TermsPtr& terms,
                           const std::vector<std::tuple<Index, Index, double, double>>& listed) {
    std::vector<Origin> origins;
    origins.reserve(listed.size());
    for (const auto& [first, count, sign, constant] : listed) {
      origins.push_back({first, count, sign, constant});
    }
    return run_released(1, [&](const Workers& w) { return recoded(gram, terms, origins, w); });
  });
}

}  // namespace gramfit::bindings
