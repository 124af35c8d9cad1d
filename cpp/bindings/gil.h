// Giving up the GIL and taking it back, safely also while the interpreter exits.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during finalisation. With glibc
// that unwinds its stack, through destructors and `catch (...)`, which aborts the process.
// Elsewhere it frees the stack, on which pooled threads may be working. So a job stops visiting
// Python before finalisation begins, and asks for the GIL again only when it has ended.
#pragma once

#include <Python.h>

#include <functional>

namespace gramfit::bindings {

/// Releases the GIL for its lifetime.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  /// Never returns to a daemon thread once the interpreter is finalising.
  ~ReleasedGil();

 private:
  PyThreadState* state_;
};

/// From within a job, runs `action` with the GIL, unless the interpreter has begun to exit.
void visit_python(const std::function<void()>& action);

/// To be called once, at import.
void end_visits_at_exit();

}  // namespace gramfit::bindings
