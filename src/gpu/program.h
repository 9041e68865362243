// From a plan's launches to compiled kernels.
#pragma once

#include <map>

#include "gpu/launch.h"
#include "gpu/opencl.h"

namespace bitmill::gpu {

/// Kernels that are compiled together. Equal ones are compiled once.
class Program {
 public:
  /// Returns the kernel's name.
  std::string add(const Launch& launch, const Tiling& tiling);

  /// Returns false if the cache had it, so that nothing was compiled.
  bool build(const Device& device);

  Owned<cl_kernel> kernel(const std::string& name) const;

 private:
  std::map<std::string, std::string> names_;  ///< By source.
  std::string source_{kPreamble};
  Owned<cl_program> program_;
};

/// `buffers` starts with the place for a fault.
void set_arguments(cl_kernel kernel, const std::vector<cl_mem>& buffers, cl_int step);
void enqueue(const Device& device, cl_kernel kernel, const Tiling& tiling);

/// The tiling that the cache has for it. Otherwise it is the default, unless `bytes` gives the size
/// of each buffer: then all are timed, and the cache keeps the fastest.
const Tiling& choose_tiling(const Device& device, const Launch& launch,
                            const std::vector<Index>* bytes);

}  // namespace bitmill::gpu
