#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

#include "core/arithmetic.h"
#include "core/float_mode.h"

namespace bitmill {
namespace {

/// Long enough to bridge back-to-back calls from Python, short enough to leave an idle core idle.
constexpr auto kAwakeAfterJob = std::chrono::microseconds(200);

/// Changes in the child of a fork, which inherits none of our threads.
int process_generation() {
  static std::atomic<int> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

}  // namespace

int available_cpus() {
  cpu_set_t allowed;
  Index cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                   ? CPU_COUNT(&allowed)
                   : std::thread::hardware_concurrency();
  Index quota = 0;
  Index period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cpus = std::min(cpus, ceil_div(quota, period));
  }
  return static_cast<int>(std::max<Index>(cpus, 1));
}

void Spinner::pause() {
  if (++turns_ % 1024 == 0) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

class ThreadPool::Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    stopping_ = true;
    announce();
    for (std::thread& helper : helpers_) helper.join();
  }

  /// Takes as many helpers as the system grants: a job does not depend on their number.
  void hire(int count) {
    try {
      for (int i = 1; i <= count; ++i) helpers_.emplace_back([this, i] { serve(i); });
    } catch (const std::system_error&) {
      return;
    }
  }

  bool left_in_parent() const { return generation_ != process_generation(); }

  void run(const std::function<void(int)>& job) {
    job_ = &job;
    announce();
    job(0);
    job_ = nullptr;
    for (Spinner spinner; working_ > 0;) spinner.pause();
  }

 private:
  void announce() {
    {
      const std::lock_guard lock(mutex_);
      ++announcements_;
    }
    wake_.notify_all();
  }

  void await_announcement(Index seen) {
    const auto bedtime = std::chrono::steady_clock::now() + kAwakeAfterJob;
    for (Spinner spinner; announcements_ == seen; spinner.pause()) {
      if (std::chrono::steady_clock::now() < bedtime) continue;
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return announcements_ != seen; });
    }
  }

  void serve(int helper) {
    const FloatMode float_mode;
    for (Index seen = 0;;) {
      await_announcement(seen);
      seen = announcements_;
      if (stopping_) return;
      ++working_;  // Before looking at the job, so that `run` cannot end under us.
      if (const auto* job = job_.load()) (*job)(helper);
      --working_;
    }
  }

  int generation_ = process_generation();
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<Index> announcements_ = 0;
  std::atomic<const std::function<void(int)>*> job_ = nullptr;
  std::atomic<int> working_ = 0;
  std::atomic<bool> stopping_ = false;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

ThreadPool::~ThreadPool() {
  // Joining threads that do not exist in this process would never end.
  if (team_ && team_->left_in_parent()) std::ignore = team_.release();
}

void ThreadPool::run(const std::function<void(int)>& job) {
  if (threads_ == 1 || taken_.test_and_set()) return job(0);
  if (!team_ || team_->left_in_parent()) {
    std::ignore = team_.release();
    team_ = std::make_unique<Team>();
    team_->hire(threads_ - 1);
  }
  team_->run(job);
  taken_.clear();
}

}  // namespace bitmill
