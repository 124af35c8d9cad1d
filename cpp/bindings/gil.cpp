#include "bindings/gil.h"

#include <pybind11/pybind11.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace gramfit::bindings {
namespace {

/// A visit takes microseconds once it has the GIL. One that is stuck, or that a forked child only
/// inherited the count of, must not hold up the exit for good.
constexpr std::chrono::seconds kLongestVisit{1};

std::atomic<bool> exiting = false;
std::atomic<int> visits = 0;

struct Visit {
  Visit() { ++visits; }
  ~Visit() { --visits; }
};

/// Halts an unwinding thread until the process ends, as Python 3.14 does itself.
struct Halt {
  bool armed = true;
  ~Halt() {
    if (!armed) return;
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
};

/// A function of its own, because destructors need not run in the frame that forbids unwinding.
[[gnu::noinline]] void take_gil_or_halt(PyThreadState* state) {
  Halt halt;
  PyEval_RestoreThread(state);
  halt.armed = false;
}

void end_visits() {
  using Clock = std::chrono::steady_clock;
  exiting = true;
  const ReleasedGil released;
  const Clock::time_point end = Clock::now() + kLongestVisit;
  while (visits > 0 && Clock::now() < end) std::this_thread::yield();
}

}  // namespace

ReleasedGil::~ReleasedGil() { take_gil_or_halt(state_); }

void visit_python(const std::function<void()>& action) {
  const Visit visit;
  if (exiting) return;
  const pybind11::gil_scoped_acquire gil;
  action();
}

void end_visits_at_exit() {
  pybind11::module_::import("atexit").attr("register")(pybind11::cpp_function(&end_visits));
}

}  // namespace gramfit::bindings
