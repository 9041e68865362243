#include "gpu/driver.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "core/memory.h"
#include "gpu/program.h"

namespace bitmill::gpu {
namespace {

using Shared = std::shared_ptr<std::remove_pointer_t<cl_mem>>;
using Home = Buffer::Home;

constexpr cl_int kNoFault = std::numeric_limits<cl_int>::max();

const Launch* launch_of(const Step& step) { return std::any_cast<Launch>(&step.launch); }

/// A run is one queue with one wait at its end, and one more before each stretch of CPU steps.
class Driver {
 public:
  Driver(Plan& plan, std::shared_ptr<Session> session, bool tunes)
      : session_(std::move(session)),
        device_(session_->device),
        buffers_(plan.buffers.size()),
        kernels_(plan.steps.size()),
        tilings_(plan.steps.size()) {
    const std::lock_guard lock(session_->mutex);
    for (Index i = 0; const Buffer& buffer : plan.buffers) {
      if (buffer.home == Home::input || buffer.home == Home::output) {
        buffers_[i] = device_.allocate(buffer.bytes);
      }
      ++i;
    }
    for (const Step& step : plan.steps) {
      for (const int buffer :
           launch_of(step) != nullptr ? launch_of(step)->buffers : std::vector<int>()) {
        if (plan.buffers[buffer].home == Home::constant) {
          buffers_[buffer] = upload(plan.constants[plan.buffers[buffer].place]);
        }
      }
    }
    grow_arena(plan);
    compile(plan, tunes);
  }

  void run(const Plan& plan, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           std::vector<double>* seconds) {
    const std::lock_guard lock(session_->mutex);
    if (arena_ != session_->arena) bind(plan);
    cl_int fault = kNoFault;
    try {
      BITMILL_CL_CALL(clEnqueueWriteBuffer, device_.queue(), session_->fault.get(), CL_FALSE, 0,
                      sizeof kNoFault, &kNoFault, 0, nullptr, nullptr);
      transfer(plan, Home::input, inputs);
      run_steps(plan, seconds);
      transfer(plan, Home::output, outputs);
      BITMILL_CL_CALL(clEnqueueReadBuffer, device_.queue(), session_->fault.get(), CL_FALSE, 0,
                      sizeof fault, &fault, 0, nullptr, nullptr);
    } catch (...) {
      BITMILL_CL(clFinish)(device_.queue());  // What is queued still uses the caller's memory.
      throw;
    }
    device_.wait();
    if (fault == kNoFault) return;
    throw Error(Error::Kind::invalid, "an index is out of range, or an integer is divided by zero")
        .within(describe(plan.steps[fault].origins.front()));
  }

 private:
  Shared upload(const std::shared_ptr<const Tensor>& tensor) {
    std::erase_if(session_->constants, [](const auto& entry) { return entry.second.expired(); });
    Shared buffer = session_->constants[tensor.get()].lock();
    if (buffer) return buffer;
    buffer.reset(device_.allocate(tensor->type().bytes(), tensor->raw()).release(),
                 [tensor](cl_mem handle) { Release()(handle); });
    session_->constants[tensor.get()] = buffer;
    return buffer;
  }

  void grow_arena(const Plan& plan) {
    if (session_->arena && session_->arena_bytes >= plan.arena_bytes) return;
    session_->arena = device_.allocate(plan.arena_bytes);
    session_->arena_bytes = plan.arena_bytes;
  }

  void compile(Plan& plan, bool tunes) {
    Program program;
    std::vector<std::string> names(plan.steps.size());
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      const Launch* launch = launch_of(plan.steps[i]);
      if (launch == nullptr) continue;
      std::vector<Index> bytes;
      for (const int buffer : launch->buffers) bytes.push_back(plan.buffers[buffer].bytes);
      tilings_[i] = choose_tiling(device_, *launch, tunes ? &bytes : nullptr);
      names[i] = program.add(*launch, tilings_[i]);
      plan.steps[i].source = launch->source(names[i], tilings_[i]);
    }
    plan.compiled_programs = program.build(device_) ? 1 : 0;
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      if (!names[i].empty()) kernels_[i] = program.kernel(names[i]);
    }
  }

  /// Each value is its own part of the arena, so a checker of bounds sees each stray access.
  void bind(const Plan& plan) {
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      if (plan.buffers[i].home != Home::arena || plan.buffers[i].bytes == 0) continue;
      const cl_buffer_region part{static_cast<std::size_t>(plan.buffers[i].place),
                                  static_cast<std::size_t>(plan.buffers[i].bytes)};
      buffers_[i] = BITMILL_CL_CREATE(clCreateSubBuffer, session_->arena.get(), CL_MEM_READ_WRITE,
                                      CL_BUFFER_CREATE_TYPE_REGION, &part);
    }
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      if (!kernels_[i]) continue;
      std::vector<cl_mem> arguments{session_->fault.get()};
      for (const int buffer : launch_of(plan.steps[i])->buffers) {
        arguments.push_back(buffers_[buffer].get());
      }
      set_arguments(kernels_[i].get(), arguments, static_cast<cl_int>(i));
    }
    arena_ = session_->arena;
  }

  void transfer(std::size_t buffer, Index bytes, std::byte* host, bool to_device) const {
    if (bytes == 0) return;
    if (to_device) {
      BITMILL_CL_CALL(clEnqueueWriteBuffer, device_.queue(), buffers_[buffer].get(), CL_FALSE, 0,
                      bytes, host, 0, nullptr, nullptr);
    } else {
      BITMILL_CL_CALL(clEnqueueReadBuffer, device_.queue(), buffers_[buffer].get(), CL_FALSE, 0,
                      bytes, host, 0, nullptr, nullptr);
    }
  }

  void transfer(const Plan& plan, Home home, std::span<const Tensor> tensors) const {
    for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
      const Buffer& buffer = plan.buffers[i];
      if (buffer.home == home) {
        transfer(i, buffer.bytes, tensors[buffer.place].raw(), home == Home::input);
      }
    }
  }

  void run_steps(const Plan& plan, std::vector<double>* seconds) {
    if (seconds != nullptr) device_.wait();
    for (std::size_t first = 0, end = 1; first < plan.steps.size(); first = end++) {
      const auto start = std::chrono::steady_clock::now();
      while (!kernels_[first] && end < plan.steps.size() && !kernels_[end]) ++end;
      kernels_[first] ? enqueue(device_, kernels_[first].get(), tilings_[first])
                      : run_on_host(plan, std::span(plan.steps).subspan(first, end - first));
      if (seconds == nullptr) continue;
      device_.wait();
      const std::chrono::duration<double> each =
          (std::chrono::steady_clock::now() - start) / (end - first);
      seconds->resize(seconds->size() + end - first, each.count());
    }
  }

  /// The writes go back in their order, since a later one may lie where an earlier one did.
  void run_on_host(const Plan& plan, std::span<const Step> steps) {
    if (host_.empty()) make_room_on_host(plan);
    std::set<int> here;
    for (const Step& step : steps) {
      for (const int buffer : step.reads) {
        const bool is_fetched =
            plan.buffers[buffer].home != Home::constant && here.insert(buffer).second;
        if (is_fetched) transfer(buffer, plan.buffers[buffer].bytes, host_[buffer], false);
      }
      here.insert(step.writes.begin(), step.writes.end());
    }
    device_.wait();
    const Frame frame{host_.data(), scratch_};
    for (const Step& step : steps) {
      within(describe(step.origins.front()), [&] {
        for (Index task = 0; task < step.tasks; ++task) step.run(frame, task);
      });
      for (const int buffer : step.writes) {
        transfer(buffer, plan.buffers[buffer].bytes, host_[buffer], true);
      }
    }
  }

  /// Each buffer has a place of its own there. Only those that the CPU uses are ever touched.
  void make_room_on_host(const Plan& plan) {
    const auto room_for = [](Index bytes) { return round_up(bytes, kCacheLine) + kCacheLine; };
    Index bytes = room_for(plan.scratch_bytes);
    for (const Buffer& buffer : plan.buffers) {
      bytes += buffer.home == Home::constant ? 0 : room_for(buffer.bytes);
    }
    memory_ = allocate_pages(bytes);
    std::byte* next = (scratch_ = memory_.get()) + room_for(plan.scratch_bytes);
    for (const Buffer& buffer : plan.buffers) {
      host_.push_back(buffer.home == Home::constant
                          ? plan.constants[buffer.place]->raw()
                          : std::exchange(next, next + room_for(buffer.bytes)));
    }
  }

  std::shared_ptr<Session> session_;
  const Device& device_;
  Shared arena_;  ///< The one that the kernels are bound to.
  std::vector<Shared> buffers_;
  std::vector<Owned<cl_kernel>> kernels_;  ///< Null for a step on the CPU.
  std::vector<Tiling> tilings_;
  Memory memory_;
  std::vector<std::byte*> host_;
  std::byte* scratch_ = nullptr;
};

}  // namespace

void load(Plan& plan, const std::shared_ptr<Session>& session, bool tunes) {
  plan.driver = [driver = std::make_shared<Driver>(plan, session, tunes)](auto&&... arguments) {
    driver->run(arguments...);
  };
}

}  // namespace bitmill::gpu
