#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "core/memory.h"
#include "core/thread_pool.h"
#include "plan/plan.h"

namespace bitmill {

/// Runs plans. Any number of callers may use one executor at once.
class Executor {
 public:
  explicit Executor(int threads);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  int threads() const { return pool_.threads(); }

  /// If `seconds` is given, the time of each step is appended to it.
  std::vector<Tensor> run(const Plan& plan, std::span<const Tensor> inputs,
                          std::vector<double>* seconds = nullptr);

 private:
  class Workspace;

  ThreadPool pool_;
  Recycler recycler_;
  std::mutex mutex_;
  /// One for each call that has ever overlapped another. All plans share them, so a new input shape
  /// finds warm memory.
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace bitmill
