// Threads that live for one call, so that nothing is left to go wrong in a forked child.
//
// Work is cut into tasks without regard to the number of threads, and results are combined in task
// order. That is why every answer has the same bits on any number of threads.
#pragma once

#include <atomic>
#include <functional>

#include "gramfit/base/simd.h"

namespace gramfit {

struct Workers {
  Index threads = 1;
  /// Called often, on the calling thread only. It may throw to abandon the work.
  const std::function<void()>* interrupt = nullptr;

  void poll() const {
    if (interrupt != nullptr) (*interrupt)();
  }

  /// No more threads than a job of about this many processor cycles pays for.
  [[nodiscard]] Workers for_cycles(double cycles) const;
};

/// One thread's handle on the shared queue of tasks 0, 1, 2, ….
class Tasks {
 public:
  struct Queue {
    Index count;
    std::atomic<Index> next = 0;
    std::atomic<Index> turn = 0;
    std::atomic<bool> stopped = false;
  };

  Tasks(Queue& queue, const Workers* caller) : queue_(queue), caller_(caller) {}

  /// Claims the next task, if there is one.
  bool next() {
    if (caller_ != nullptr && task_ >= 0) caller_->poll();
    task_ = queue_.next++;
    return task_ < queue_.count && !queue_.stopped;
  }

  [[nodiscard]] Index index() const { return task_; }

  /// For a long task to work with: this thread alone, which polls if it is the caller's.
  [[nodiscard]] Workers own_thread() const {
    return {.interrupt = caller_ != nullptr ? caller_->interrupt : nullptr};
  }

  /// Runs `action` after that of every earlier task. Either all tasks call this, or none.
  template <class Action>
  void in_order(Action action) {
    wait_for_turn();
    if (!queue_.stopped) action();
    queue_.turn.store(task_ + 1, std::memory_order_release);
  }

  /// Drops the remaining tasks.
  void stop() { queue_.stopped = true; }

 private:
  void wait_for_turn() const;

  Queue& queue_;
  const Workers* caller_;
  Index task_ = -1;
};

/// Runs `worker` once on each thread, and rethrows the first exception.
void share(const Workers& workers, Index count, const std::function<void(Tasks&)>& worker);

/// Runs body(0..count), for tasks that need no scratch space and no order.
void for_each_task(const Workers& workers, Index count, const std::function<void(Index)>& body);

}  // namespace gramfit
