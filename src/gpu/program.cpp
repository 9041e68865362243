#include "gpu/program.h"

#include <algorithm>
#include <chrono>

#include "core/check.h"
#include "gpu/cache.h"

namespace bitmill::gpu {
namespace {

bool compiles(const Device& device, cl_program program, const std::string& options) {
  cl_device_id id = device.id();
  return BITMILL_CL(clBuildProgram)(program, 1, &id, options.c_str(), nullptr, nullptr) ==
         CL_SUCCESS;
}

/// Null if the driver no longer takes it.
Owned<cl_program> from_binary(const Device& device, const std::string& binary,
                              const std::string& options) {
  cl_device_id id = device.id();
  const std::size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(BITMILL_CL(clCreateProgramWithBinary)(device.context(), 1, &id, &size,
                                                                  &bytes, nullptr, nullptr));
  return program && compiles(device, program.get(), options) ? std::move(program) : nullptr;
}

Owned<cl_program> from_source(const Device& device, const char* source,
                              const std::string& options) {
  Owned<cl_program> program =
      BITMILL_CL_CREATE(clCreateProgramWithSource, device.context(), 1, &source, nullptr);
  if (compiles(device, program.get(), options)) return program;
  std::size_t size = 0;
  BITMILL_CL_CALL(clGetProgramBuildInfo, program.get(), device.id(), CL_PROGRAM_BUILD_LOG, 0,
                  nullptr, &size);
  std::string log(size, '\0');
  BITMILL_CL_CALL(clGetProgramBuildInfo, program.get(), device.id(), CL_PROGRAM_BUILD_LOG, size,
                  log.data(), nullptr);
  throw Error(Error::Kind::system,
              fmt::format("the OpenCL driver could not build the kernels: {:.2000}", log.c_str()));
}

std::string binary_of(cl_program program) {
  std::size_t size = 0;
  BITMILL_CL_CALL(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  std::string binary(size, '\0');
  char* start = binary.data();
  BITMILL_CL_CALL(clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr);
  return binary;
}

/// The least of a few runs, on zeros.
std::vector<double> time_tilings(const Device& device, const Launch& launch,
                                 std::span<const Tiling> tilings, const std::vector<Index>& bytes) {
  Program program;
  std::vector<std::string> names;
  for (const Tiling& tiling : tilings) names.push_back(program.add(launch, tiling));
  program.build(device);
  std::vector<Owned<cl_mem>> owned;
  std::vector<cl_mem> buffers{owned.emplace_back(device.allocate(sizeof(cl_int))).get()};
  for (const Index size : bytes) {
    const char zero = 0;
    buffers.push_back(owned.emplace_back(device.allocate(size)).get());
    BITMILL_CL_CALL(clEnqueueFillBuffer, device.queue(), buffers.back(), &zero, 1, 0, size, 0,
                    nullptr, nullptr);
  }
  std::vector<double> seconds(tilings.size(), HUGE_VAL);
  for (std::size_t i = 0; i < tilings.size(); ++i) {
    const Owned<cl_kernel> kernel = program.kernel(names[i]);
    set_arguments(kernel.get(), buffers, 0);
    for (int round = 0; round < 4; ++round) {
      const auto start = std::chrono::steady_clock::now();
      enqueue(device, kernel.get(), tilings[i]);
      device.wait();
      seconds[i] =
          std::min(seconds[i],
                   std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  }
  return seconds;
}

}  // namespace

std::string Program::add(const Launch& launch, const Tiling& tiling) {
  const auto [entry, is_new] =
      names_.try_emplace(launch.source("", tiling), fmt::format("k{}", names_.size()));
  if (is_new) source_ += launch.source(entry->second, tiling);
  return entry->second;
}

bool Program::build(const Device& device) {
  if (names_.empty()) return false;
  const std::string options =
      fmt::format("-cl-std=CL1.2 -w -cl-denorms-are-zero{}",
                  device.limits().divides_exactly ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  const std::string key = fmt::format("program\n{}\n{}\n{}", device.identity(), options, source_);
  if (const std::optional<std::string> binary = recall(key)) {
    program_ = from_binary(device, *binary, options);
  }
  if (program_) return false;
  program_ = from_source(device, source_.c_str(), options);
  remember(key, binary_of(program_.get()));
  return true;
}

Owned<cl_kernel> Program::kernel(const std::string& name) const {
  return BITMILL_CL_CREATE(clCreateKernel, program_.get(), name.c_str());
}

void set_arguments(cl_kernel kernel, const std::vector<cl_mem>& buffers, cl_int step) {
  BITMILL_CL_CALL(clSetKernelArg, kernel, 1, sizeof step, &step);
  for (cl_uint i = 0; i < buffers.size(); ++i) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the argument is the handle.
    BITMILL_CL_CALL(clSetKernelArg, kernel, i == 0 ? 0 : i + 1, sizeof(cl_mem), &buffers[i]);
  }
}

void enqueue(const Device& device, cl_kernel kernel, const Tiling& tiling) {
  const auto group = static_cast<std::size_t>(tiling.group);
  const std::size_t all = group * tiling.groups;
  BITMILL_CL_CALL(clEnqueueNDRangeKernel, device.queue(), kernel, 1, nullptr, &all, &group, 0,
                  nullptr, nullptr);
}

const Tiling& choose_tiling(const Device& device, const Launch& launch,
                            const std::vector<Index>* bytes) {
  constexpr std::size_t kMostTried = 6;
  const std::vector<Tiling>& all = launch.tilings;
  if (all.size() == 1) return all[0];
  const std::string key = fmt::format("tiling\n{}\n{}", device.identity(), launch.source("", {}));
  const auto known = std::ranges::find(all, recall(key).value_or(""), &Tiling::constants);
  if (known != all.end()) return *known;
  if (bytes == nullptr) return all[0];
  const std::vector<double> seconds =
      time_tilings(device, launch, std::span(all).first(std::min(all.size(), kMostTried)), *bytes);
  const Tiling& best = all[std::ranges::min_element(seconds) - seconds.begin()];
  remember(key, best.constants);
  return best;
}

}  // namespace bitmill::gpu
