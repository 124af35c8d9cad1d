// What the binding files share. They convert, release the GIL, and call.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>

#include "bindings/gil.h"
#include "gramfit/base/parallel.h"
#include "gramfit/table/table.h"
#include "gramfit/tiles/terms.h"

namespace gramfit::bindings {

namespace py = pybind11;

using TermsPtr = std::shared_ptr<const Terms>;
using Indices = py::array_t<Index, py::array::c_style>;

/// Views a `gramfit._input.data.Data`, which must outlive the result.
Table to_table(const py::tuple& data);

/// All rows of a table, or those listed.
inline Rows to_rows(const Table& table, const std::optional<Indices>& indices) {
  return indices ? Rows{0, indices->size(), indices->data()} : table.all();
}

/// Runs job(workers) without the GIL. Twenty times a second it comes back to let Python see Ctrl-C,
/// and to call tick().
template <class Job, class Tick>
auto run_released(Index threads, Job job, Tick tick) {
  using Clock = std::chrono::steady_clock;
  struct Watch {
    Tick& tick;
    std::optional<Clock::time_point> last;
  } watch{tick, std::nullopt};
  const std::function<void()> interrupt = [&watch] {
    const Clock::time_point now = Clock::now();
    if (!watch.last) watch.last = now;
    if (now - *watch.last < std::chrono::milliseconds(50)) return;
    visit_python([&watch] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      watch.tick();
    });
    watch.last = Clock::now();
  };
  const ReleasedGil released;
  return job(Workers{.threads = threads, .interrupt = &interrupt});
}

template <class Job>
auto run_released(Index threads, Job job) {
  return run_released(threads, job, [] {});
}

/// Hands a vector to numpy without copying it.
template <class T>
py::array_t<T> to_array(std::vector<T>&& values) {
  auto* owned = new std::vector<T>(std::move(values));
  const py::capsule owner(owned, [](void* p) { delete static_cast<std::vector<T>*>(p); });
  return py::array_t<T>(std::ssize(*owned), owned->data(), owner);
}

void bind_table(py::module_& module);
void bind_exact(py::module_& module);
void bind_iterative(py::module_& module);
void bind_selection(py::module_& module);
void bind_many(py::module_& module);
void bind_estimators(py::module_& module);
void bind_state(py::module_& module);
void bind_analysis(py::module_& module);

}  // namespace gramfit::bindings
