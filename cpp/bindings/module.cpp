#include "bindings/levels.h"
#include "gramfit/base/arithmetic.h"
#include "gramfit/iterate/run.h"

namespace gramfit::bindings {
namespace {

/// The core says where; Python, which knows the names, words the message.
void translate(std::exception_ptr failure) {
  const auto raise = [](const char* name, const py::tuple& details) {
    py::set_error(py::module_::import("gramfit._errors").attr(name), details);
  };
  try {
    std::rethrow_exception(std::move(failure));
  } catch (const BadValue& bad) {
    raise("BadValue", py::make_tuple(bad.row, bad.column, bad.value));
  } catch (const Divergence& divergence) {
    raise("DivergenceError", py::make_tuple(divergence.step, divergence.stable_rate));
  }
}

void bind_all(py::module_& module) {
  if (const char* const fault = arithmetic_fault()) {
    throw py::import_error(std::string("gramfit would lose digits, because its compiler ") + fault +
                           "; build it again without options that relax floating point");
  }
  py::register_local_exception_translator(translate);
  end_visits_at_exit();
  bind_table(module);
  bind_exact(module);
  bind_iterative(module);
  bind_selection(module);
  bind_many(module);
  bind_estimators(module);
  bind_analysis(module);
  bind_state(module);
  bind_absorb(module);
  bind_sandwich(module);
}

}  // namespace
}  // namespace gramfit::bindings

// One more level, so that the name is expanded before pybind11 pastes it.
#define GRAMFIT_DEFINE(name) PYBIND11_MODULE(name, module, pybind11::mod_gil_not_used())
GRAMFIT_DEFINE(GRAMFIT_MODULE) { gramfit::bindings::bind_all(module); }
