#include "gramfit/base/parallel.h"

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace gramfit {
namespace {

/// Waits can be over in microseconds, and on a busy machine a yield gives away milliseconds.
constexpr int kSpins = 2000;

}  // namespace

Workers Workers::for_cycles(double cycles) const {
  constexpr double kCyclesPerThread = 2.5e5;  // about twice the cost of starting and joining one
  const double useful = std::clamp(cycles / kCyclesPerThread, 1.0, static_cast<double>(threads));
  return {.threads = static_cast<Index>(useful), .interrupt = interrupt};
}

void Tasks::wait_for_turn() const {
  for (int spin = 0; queue_.turn.load(std::memory_order_acquire) != task_ && !queue_.stopped;
       spin = std::min(spin + 1, kSpins)) {
    spin < kSpins ? relax() : std::this_thread::yield();
  }
}

void share(const Workers& workers, Index count, const std::function<void(Tasks&)>& worker) {
  Tasks::Queue queue{.count = count};
  std::exception_ptr failure;
  std::mutex failure_mutex;
  const auto guarded = [&](auto action) {
    try {
      action();
    } catch (...) {
      queue.stopped = true;
      const std::scoped_lock lock(failure_mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  const auto work = [&](const Workers* caller) {
    Tasks tasks(queue, caller);
    worker(tasks);
  };

  std::vector<std::thread> helpers;
  std::atomic<std::size_t> finished = 0;
  guarded([&] {
    for (Index k = 1; k < std::min(workers.threads, count); ++k) {
      helpers.emplace_back([&] {
        guarded([&] { work(nullptr); });
        ++finished;
      });
    }
    work(&workers);
  });
  // A thread takes longer to exit than to finish a small task, and needs nothing of ours to do so.
  for (int spin = 0; spin < kSpins && finished < helpers.size(); ++spin) relax();
  const bool done = finished == helpers.size();
  for (std::thread& helper : helpers) done ? helper.detach() : helper.join();
  if (failure) std::rethrow_exception(failure);
}

void for_each_task(const Workers& workers, Index count, const std::function<void(Index)>& body) {
  share(workers, count, [&](Tasks& tasks) {
    while (tasks.next()) body(tasks.index());
  });
}

}  // namespace gramfit
