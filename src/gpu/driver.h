// Runs plans on a device.
#pragma once

#include <mutex>

#include "gpu/opencl.h"
#include "plan/plan.h"

namespace bitmill::gpu {

/// What all the plans of a model share. Their runs take turns.
struct Session {
  explicit Session(std::string_view name) : device(name), fault(device.allocate(sizeof(cl_int))) {}

  Device device;
  std::mutex mutex;
  Owned<cl_mem> fault;  ///< The first step that has met a bad index or divisor.
  std::shared_ptr<std::remove_pointer_t<cl_mem>> arena;
  Index arena_bytes = 0;
  /// Each keeps its tensor alive, so an address is never met again while its entry is valid.
  std::map<const Tensor*, std::weak_ptr<std::remove_pointer_t<cl_mem>>> constants;
};

/// Compiles the plan's kernels, copies its weights to the device, and gives it a driver.
void load(Plan& plan, const std::shared_ptr<Session>& session, bool tunes);

}  // namespace bitmill::gpu
