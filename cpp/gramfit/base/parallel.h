// Sharing work between the calling thread and a pool of others.
//
// Work is cut into tasks without regard to the number of threads, and results are combined in an
// order that only the tasks' indices fix. That is why every answer has the same bits on any number
// of threads.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "gramfit/base/simd.h"

namespace gramfit {

struct Workers {
  Index threads = 1;
  /// Called often, by the thread that was given these workers. It may throw to abandon the work.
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
  struct Queue;

  Tasks(Queue& queue, Workers own_thread) : queue_(queue), own_thread_(own_thread) {}

  /// Claims the next task, if there is one.
  bool next();

  [[nodiscard]] Index index() const { return task_; }

  /// For a long task to work with: this thread alone. Its poll() throws once the job is interrupted
  /// or another task has failed.
  [[nodiscard]] Workers own_thread() const { return own_thread_; }

  /// Runs `action` after that of every earlier task. Either all tasks call this, or none.
  /// Threads wait for their turn, so a sum is better left to a Reduction.
  template <class Action>
  void in_order(Action action) {
    if (!wait_for_turn()) return;
    action();
    pass_turn();
  }

  /// Drops the remaining tasks.
  void stop();

 private:
  /// False if the tasks were stopped first.
  bool wait_for_turn();
  void pass_turn();

  Queue& queue_;
  Workers own_thread_;
  Index task_ = -1;
};

/// Runs `worker` on the calling thread, and once on each pooled thread that arrives before that has
/// returned. Rethrows the first exception. Calls may be nested or concurrent: they compete for the
/// pool, which holds one thread fewer than the most that any call has asked for.
void share(const Workers& workers, Index count, const std::function<void(Tasks&)>& worker);

/// Runs body(0..count), for tasks that need no scratch space and no order.
void for_each_task(const Workers& workers, Index count, const std::function<void(Index)>& body);

/// Combines one part per task along a fixed binary tree: ((0 + 1) + (2 + 3)) + (4 + 5).
///
/// Whoever brings the second of two siblings merges them and carries the result upward, so nobody
/// waits. As tasks are claimed in order, at most about threads × log₂(count) parts exist at a time.
template <class Part>
class Reduction {
 public:
  explicit Reduction(Index count) : waiting_(count) {}
  Reduction(const Reduction&) = delete;
  Reduction& operator=(const Reduction&) = delete;
  ~Reduction() {
    for (const std::atomic<Part*>& part : waiting_) delete part.load();
  }

  /// Once for each task, from any thread. merge(left, right) adds `right` into `left`, which holds
  /// the earlier tasks. It runs on several threads at once.
  template <class Merge>
  void add(Index task, Part part, Merge merge) {
    auto mine = std::make_unique<Part>(std::move(part));
    Index first = task;  // `mine` covers the tasks [first, first + width)
    for (Index width = 1; width < std::ssize(waiting_); first &= ~width, width *= 2) {
      const Index split = first | width;
      if (split >= std::ssize(waiting_)) continue;  // no sibling
      Part* const second = mine.release();
      Part* const earlier = waiting_[split].exchange(second);
      if (earlier == nullptr) return;
      waiting_[split] = nullptr;
      mine.reset(first < split ? second : earlier);
      const std::unique_ptr<Part> right(first < split ? earlier : second);
      merge(*mine, *right);
    }
    waiting_.front() = mine.release();
  }

  /// The whole, once every task has added its part. There must be at least one.
  Part take() { return std::move(*waiting_.front().load()); }

 private:
  /// Owns the sibling that came first, at the task where the right one begins. The root is at 0.
  std::vector<std::atomic<Part*>> waiting_;
};

}  // namespace gramfit
