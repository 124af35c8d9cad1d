// The pool is a list of helpers that only grows, and has no lock. A caller hires those that are
// free, offers them its job, and works on it too. Then it withdraws the offers that were not taken
// up, and waits for the rest. Every thread sleeps on a signal of its own, and each that joins a job
// wakes two more, so waking n threads costs the caller one system call and takes log₂ n rounds.
//
// Helpers are never joined or freed, which leaves nothing to do when the process exits.
#include "gramfit/base/parallel.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace gramfit {
namespace {

/// About how long a sleeping thread takes to wake. Spinning as long bridges the steps of one solve,
/// and takes next to nothing from whatever runs afterwards.
constexpr std::chrono::microseconds kSpinTime{50};

/// How often a caller that sleeps looks for an interrupt: sooner than a person notices.
constexpr std::chrono::milliseconds kPollPeriod{20};

/// What waking a sleeping thread costs the one that wakes it: 12 µs in a virtual machine.
constexpr double kCyclesPerThread = 5e4;

/// Atomics this far apart never share a cache line, nor a pair of lines that are fetched together.
constexpr std::size_t kApart = 128;

}  // namespace

/// Waiting for a condition on atomics: first by spinning, and then asleep.
class Signal {  // NOLINT(misc-use-internal-linkage): Tasks::Queue holds some
 public:
  template <class Ready>
  void wait(Ready ready, const Workers& polling = {}) {
    while (!ready() && !spin(ready)) {
      sleep(ready, polling.interrupt != nullptr);
      polling.poll();
    }
  }

  /// To be called after the condition has changed.
  void notify() {
    if (sleepers_ == 0) return;
    std::unique_lock{mutex_}.unlock();  // a sleeper that missed the change has now begun to wait
    changed_.notify_all();
  }

 private:
  template <class Ready>
  static bool spin(Ready ready) {
    using Clock = std::chrono::steady_clock;
    for (const Clock::time_point end = Clock::now() + kSpinTime; Clock::now() < end; relax()) {
      if (ready()) return true;
    }
    return false;
  }

  template <class Ready>
  void sleep(Ready ready, bool briefly) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!ready()) briefly ? void(changed_.wait_for(lock, kPollPeriod)) : changed_.wait(lock);
    --sleepers_;
  }

  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

namespace {

/// A pooled thread. Only whoever has hired it may make it an offer.
class alignas(kApart) Helper {
 public:
  /// Is told the helper's place among those hired. It must not throw.
  using Job = std::function<void(Index place)>;

  std::atomic<Helper*> next = nullptr;

  /// False if someone else has it. Throws if its thread cannot be started.
  bool hire() {
    if (hired_.exchange(true)) return false;
    try {
      if (!started_) std::thread([this] { serve(); }).detach();
    } catch (...) {
      hired_ = false;
      throw;
    }
    started_ = true;
    return true;
  }

  void offer(const Job& job, Index place) {
    job_ = &job;
    place_ = place;
    state_ = State::kOffered;
  }

  void wake() { signal_.notify(); }
  void withdraw_offer() { change(State::kOffered, State::kIdle); }

  void wait_until_idle(const Workers& polling = {}) {
    signal_.wait([this] { return state_ == State::kIdle; }, polling);
  }

  void dismiss() { hired_ = false; }

 private:
  enum class State : std::uint8_t { kIdle, kOffered, kWorking };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  [[noreturn]] void serve() {
    while (true) {
      signal_.wait([this] { return state_ == State::kOffered; });
      if (!change(State::kOffered, State::kWorking)) continue;
      (*job_)(place_);
      state_ = State::kIdle;
      signal_.notify();
    }
  }

  std::atomic<bool> hired_ = false;
  bool started_ = false;
  std::atomic<State> state_ = State::kIdle;
  const Job* job_ = nullptr;
  Index place_ = 0;
  Signal signal_;
};

std::atomic<Helper*> first_helper = nullptr;

#ifndef _WIN32
/// A forked child has none of the threads, and may have their locks held. It starts a new list.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { first_helper = nullptr; });
#endif

void append_helper(std::atomic<Helper*>& end) {
  Helper* none = nullptr;
  auto* const helper = new Helper;
  if (!end.compare_exchange_strong(none, helper)) delete helper;  // another caller was quicker
}

/// Up to `wanted` free helpers, from a list that is first grown to that length.
std::vector<Helper*> hire_helpers(Index wanted) {
  std::vector<Helper*> crew;
  try {
    crew.reserve(wanted);
    std::atomic<Helper*>* link = &first_helper;
    for (Index seen = 0; std::ssize(crew) < wanted; ++seen) {
      if (*link == nullptr && seen < wanted) append_helper(*link);
      Helper* const helper = *link;
      if (helper == nullptr) break;
      if (helper->hire()) crew.push_back(helper);
      link = &helper->next;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
  }
  return crew;
}

/// Ends a long task after another has failed. Only that first exception reaches the caller.
struct Abandoned : std::exception {};

}  // namespace

struct Tasks::Queue {
  Queue(Index count, Index threads) : count(count), turn_signals(threads > 1 ? threads : 0) {}

  /// Each thread holds one task, so those that wait for their turn all have different signals.
  Signal& turn_signal(Index task) { return turn_signals[task % std::ssize(turn_signals)]; }

  void stop() {
    stopped = true;
    for (Signal& signal : turn_signals) signal.notify();
  }

  /// Runs `action`. If it throws, stops the tasks and keeps the first exception.
  template <class Action>
  void attempt(Action action) {
    try {
      action();
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
      stop();
    }
  }

  alignas(kApart) std::atomic<Index> next = 0;
  alignas(kApart) std::atomic<Index> turn = 0;
  alignas(kApart) const Index count;
  std::vector<Signal> turn_signals;  // none for a single thread, whose turn it always is
  std::exception_ptr failure;
  std::atomic<bool> stopped = false;
  std::atomic<bool> failed = false;
};

Workers Workers::for_cycles(double cycles) const {
  const double useful = std::clamp(cycles / kCyclesPerThread, 1.0, static_cast<double>(threads));
  return {.threads = static_cast<Index>(useful), .interrupt = interrupt};
}

bool Tasks::next() {
  if (task_ >= 0) own_thread_.poll();
  task_ = queue_.next++;
  return task_ < queue_.count && !queue_.stopped;
}

void Tasks::stop() { queue_.stop(); }

bool Tasks::wait_for_turn() {
  if (!queue_.turn_signals.empty()) {
    const auto ready = [this] { return queue_.turn == task_ || queue_.stopped; };
    queue_.turn_signal(task_).wait(ready, own_thread_);
  }
  return !queue_.stopped;
}

void Tasks::pass_turn() {
  if (queue_.turn_signals.empty()) return;
  queue_.turn = task_ + 1;
  queue_.turn_signal(task_ + 1).notify();
}

void share(const Workers& workers, Index count, const std::function<void(Tasks&)>& worker) {
  const Index threads = std::min(workers.threads, count);
  if (threads <= 1) {
    Tasks::Queue queue(count, 1);
    Tasks tasks(queue, {.interrupt = workers.interrupt});
    return worker(tasks);
  }

  Tasks::Queue queue(count, threads);
  const auto work = [&](const Workers& polling) {
    queue.attempt([&] {
      const std::function<void()> interrupt = [&] {
        if (queue.failed) throw Abandoned();
        polling.poll();
      };
      Tasks tasks(queue, {.interrupt = &interrupt});
      worker(tasks);
    });
  };

  std::vector<Helper*> crew;
  const auto wake = [&](Index place) {
    if (place < std::ssize(crew)) crew[place]->wake();
  };
  std::fenv_t rounding;  // a library may have set the caller's to flush subnormals
  std::fegetenv(&rounding);
  const Helper::Job help = [&](Index place) {
    wake(2 * place + 1);
    wake(2 * place + 2);
    std::fesetenv(&rounding);
    work({});
  };

  crew = hire_helpers(threads - 1);
  // Last to first, so that a helper's offer stands before anyone could wake it.
  for (Index place = std::ssize(crew) - 1; place >= 0; --place) crew[place]->offer(help, place);
  wake(0);
  work(workers);

  for (Helper* helper : crew) helper->withdraw_offer();
  for (Helper* helper : crew) {
    if (!queue.failed) queue.attempt([&] { helper->wait_until_idle(workers); });
    helper->wait_until_idle();  // even after an interrupt, since it works on this stack
    helper->dismiss();
  }
  if (queue.failure) std::rethrow_exception(queue.failure);
}

void for_each_task(const Workers& workers, Index count, const std::function<void(Index)>& body) {
  share(workers, count, [&](Tasks& tasks) {
    while (tasks.next()) body(tasks.index());
  });
}

}  // namespace gramfit
