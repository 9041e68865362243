#pragma once

#include <atomic>
#include <functional>
#include <memory>

namespace bitmill {

/// How many CPUs this process may use: its affinity mask, capped by its cgroup's quota.
int available_cpus();

/// One turn of a busy wait. After many turns it gives the core away.
class Spinner {
 public:
  void pause();

 private:
  int turns_ = 0;
};

/// Threads that help the caller with one job at a time, and sleep between jobs.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  /// Calls `job(0)` here, and `job(i)` on each helper i that wakes before that call ends.
  /// So the job must not count on help: there is none while another caller has the pool.
  /// It must not throw. Returns when every call has ended.
  void run(const std::function<void(int)>& job);

 private:
  class Team;

  int threads_;
  std::atomic_flag taken_;
  std::unique_ptr<Team> team_;
};

}  // namespace bitmill
