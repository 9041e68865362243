#pragma once

#include "bitmill/model.h"
#include "plan/builder.h"

namespace bitmill::gpu {

/// Each group becomes one OpenCL kernel. `host` takes those that have no such form.
std::unique_ptr<Backend> make_backend(const Options& options, std::unique_ptr<Backend> host);

/// GPUs come first. There are none if there is no driver.
std::vector<DeviceInfo> list_devices();

}  // namespace bitmill::gpu
