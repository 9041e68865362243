// OpenCL 1.2, loaded when it is first needed, so that nothing else depends on it.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <vector>

#include "bitmill/model.h"

namespace bitmill::gpu {

/// Throws if there is no OpenCL library, or it lacks the function.
void* find_function(const char* name);

/// Throws, naming the call and the code, unless that is success.
void check(cl_int code, std::string_view call);

/// One of OpenCL's functions.
#define BITMILL_CL(name)                                                                  \
  [] {                                                                                    \
    static const auto function = reinterpret_cast<decltype(&name)>(find_function(#name)); \
    return function;                                                                      \
  }()

/// Calls a function that returns a code.
#define BITMILL_CL_CALL(name, ...) check(BITMILL_CL(name)(__VA_ARGS__), #name)

struct Release {
  void operator()(cl_context handle) const;
  void operator()(cl_command_queue handle) const;
  void operator()(cl_mem handle) const;
  void operator()(cl_program handle) const;
  void operator()(cl_kernel handle) const;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Calls a function that returns a new object, and whose last parameter is for a code.
template <class Handle, class... Parameters>
Owned<Handle> create(std::string_view call, Handle (*function)(Parameters...), auto... arguments) {
  cl_int code = CL_SUCCESS;
  Owned<Handle> made(function(arguments..., &code));
  check(code, call);
  return made;
}
#define BITMILL_CL_CREATE(name, ...) create(#name, BITMILL_CL(name), __VA_ARGS__)

/// What kernels must keep within.
struct Limits {
  Index group_size;
  Index local_bytes;
  Index compute_units;
  Index arguments;  ///< Pointers.
  Index alignment;  ///< Of a part of a buffer.
  Index buffer_bytes;
  bool has_doubles;
  bool divides_exactly;
};

/// A device with a context and one queue of its own.
class Device {
 public:
  /// "opencl" for the first of the list, or "opencl:N".
  explicit Device(std::string_view name);

  cl_device_id id() const { return id_; }
  cl_context context() const { return context_.get(); }
  cl_command_queue queue() const { return queue_.get(); }
  const Limits& limits() const { return limits_; }
  /// It changes with the model of the device, and with its driver.
  const std::string& identity() const { return identity_; }

  /// A copy of `contents`, if that is not null.
  Owned<cl_mem> allocate(Index bytes, const void* contents = nullptr) const;
  void wait() const;

 private:
  cl_device_id id_;
  Limits limits_;
  std::string identity_;
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
};

}  // namespace bitmill::gpu
