#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "bindings/bindings.h"
#include "gramfit/model/diagnostics.h"
#include "gramfit/solve/two_stage.h"

namespace gramfit::bindings {

void bind_analysis(py::module_& module) {
  // With the place of each monomial among the terms.
  module.def("chosen_terms", [](std::vector<Index> categories,
                                const std::vector<std::vector<Index>>& monomials,
                                const std::vector<std::uint8_t>& numbers, bool reserved) {
    std::vector<Role> roles;
    roles.reserve(numbers.size());
    for (const std::uint8_t number : numbers) roles.push_back(Role{number});
    const auto terms = std::make_shared<Terms>(std::move(categories), monomials, roles,
                                               reserved ? Role::kReserved : Role::kOmitted);
    std::vector<Index> places;
    places.reserve(monomials.size());
    for (const auto& monomial : monomials) places.push_back(terms->find(monomial));
    return std::pair(terms, to_array(std::move(places)));
  });
  module.def("target_units", [](const Solution& solution) -> VectorXd {
    return VectorXd::NullaryExpr(solution.basis.targets(), [&](Index k) {
      return scaled(1.0, -solution.basis.target_exponent(k));
    });
  });
  module.def("level_stride", &level_stride);
  module.def("first_stage", [](const Solution& solution, Index term, bool instruments,
                               bool intercept, Index threads) {
    return run_released(threads, [&](const Workers& w) {
      return first_stage(solution, term, instruments, intercept, w);
    });
  });
  module.def("residuals_on_instruments",
             [](const Solution& solution, bool intercept, Index threads) {
               return run_released(threads, [&](const Workers& w) {
                 return residuals_on_instruments(solution, intercept, w);
               });
             });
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
