#include "plan/executor.h"

#include <atomic>
#include <chrono>
#include <exception>

#include "core/arithmetic.h"
#include "core/memory.h"

namespace bitmill {

/// The memory and the progress of one run.
///
/// Every thread walks the whole list of steps. Tasks are numbered through the run, and each step's
/// are dealt out in equal runs, one to each thread; so a thread keeps to one part of the tensors.
/// When its own run is done it takes from the others'. Threads wait for tasks to end and never for
/// each other, so one that is late or absent holds nobody up.
class Executor::Workspace {
 public:
  explicit Workspace(int threads) : cursors_(threads) {}

  void prepare(const Plan& plan, std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    plan_ = &plan;
    const Index bytes =
        plan.arena_bytes + plan.scratch_bytes * std::ssize(cursors_) + kCacheLine;  // And slack.
    if (bytes > capacity_) {
      // Once shapes are seen to vary, leave room to grow: it is free until it is touched.
      const Index capacity = memory_ ? bytes + kRoomToGrow : bytes;
      memory_ = allocate_pages(capacity);
      capacity_ = capacity;
    }
    buffers_.clear();
    for (const Buffer& buffer : plan.buffers) buffers_.push_back(locate(buffer, inputs, outputs));
    for (Counter& cursor : cursors_) cursor.value.store(0, std::memory_order_relaxed);
    finished_.value.store(0, std::memory_order_relaxed);
    failed_.store(false, std::memory_order_relaxed);
  }

  void work(int thread, std::vector<double>* seconds) {
    const Frame frame{buffers_.data(),
                      memory_.get() + plan_->arena_bytes + thread * plan_->scratch_bytes};
    auto start = seconds == nullptr ? Clock::time_point() : Clock::now();
    Index first = 0;
    for (const Step& step : plan_->steps) {
      try {
        do_tasks(step, first, frame, thread);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = {std::current_exception(), &step};
      }
      first += step.tasks;
      for (Spinner spinner; finished_.value.load(std::memory_order_acquire) < first;
           spinner.pause()) {
        if (failed_.load(std::memory_order_relaxed)) return;
      }
      if (seconds == nullptr) continue;
      const auto now = Clock::now();
      seconds->push_back(std::chrono::duration<double>(now - std::exchange(start, now)).count());
    }
  }

  void rethrow_failure() const {
    if (!failed_) return;
    within(describe(failure_.step->origins.front()),
           [&] { std::rethrow_exception(failure_.error); });
  }

 private:
  static constexpr Index kRoomToGrow = Index{256} << 20;
  using Clock = std::chrono::steady_clock;

  struct alignas(2 * kCacheLine) Counter {
    std::atomic<Index> value = 0;
  };
  struct Failure {
    std::exception_ptr error;
    const Step* step = nullptr;
  };

  std::byte* locate(const Buffer& buffer, std::span<const Tensor> inputs,
                    std::span<const Tensor> outputs) const {
    switch (buffer.home) {
      case Buffer::Home::input:
        return inputs[buffer.place].raw();
      case Buffer::Home::output:
        return outputs[buffer.place].raw();
      case Buffer::Home::constant:
        return plan_->constants[buffer.place]->raw();
      case Buffer::Home::scratch:
        return nullptr;  // Its chain knows where.
      case Buffer::Home::arena:
        break;
    }
    return memory_.get() + buffer.place;
  }

  void do_tasks(const Step& step, Index first, const Frame& frame, int thread) {
    const auto threads = std::ssize(cursors_);
    if (threads == 1) {
      for (Index task = 0; task < step.tasks; ++task) step.run(frame, task);
      return finished_.value.store(first + step.tasks, std::memory_order_relaxed);
    }
    for (Index turn = 0; turn < threads; ++turn) {
      const Index owner = (thread + turn) % threads;
      const Interval share = share_of(step.tasks, threads, owner);
      std::atomic<Index>& cursor = cursors_[owner].value;
      Index done = 0;
      for (Index seen = cursor.load(std::memory_order_relaxed);;) {
        const Index task = std::max(seen - first, share.begin);
        if (task >= share.end) break;
        if (!cursor.compare_exchange_weak(seen, first + task + 1, std::memory_order_relaxed)) {
          continue;
        }
        step.run(frame, task);
        seen = first + task + 1;
        ++done;
      }
      if (done > 0) finished_.value.fetch_add(done, std::memory_order_release);
    }
  }

  const Plan* plan_ = nullptr;
  Memory memory_;
  Index capacity_ = 0;
  std::vector<std::byte*> buffers_;
  std::vector<Counter> cursors_;  ///< For each thread's share, the first task that is not taken.
  std::atomic<bool> failed_ = false;
  Failure failure_;
  Counter finished_;
};

Executor::Executor(int threads) : pool_(threads) {}

Executor::~Executor() = default;

std::vector<Tensor> Executor::run(const Plan& plan, std::span<const Tensor> inputs,
                                  std::vector<double>* seconds) {
  std::vector<Tensor> outputs;
  outputs.reserve(plan.outputs.size());
  for (const TensorType& type : plan.outputs) outputs.push_back(recycler_.allocate(type));
  if (seconds != nullptr) seconds->reserve(seconds->size() + plan.steps.size());
  if (plan.driver) {
    plan.driver(plan, inputs, outputs, seconds);
    return outputs;
  }

  std::unique_ptr<Workspace> workspace;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!workspace) workspace = std::make_unique<Workspace>(threads());

  workspace->prepare(plan, inputs, outputs);
  if (std::ranges::any_of(plan.steps, [](const Step& step) { return step.tasks > 1; })) {
    pool_.run([&](int thread) { workspace->work(thread, thread == 0 ? seconds : nullptr); });
  } else {
    workspace->work(0, seconds);
  }
  workspace->rethrow_failure();

  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(workspace));
  return outputs;
}

}  // namespace bitmill
