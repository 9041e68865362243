#include "gpu/opencl.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "core/check.h"
#include "gpu/backend.h"

namespace bitmill::gpu {
namespace {

void* library() {
  static void* const kLibrary = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  return kLibrary;
}

template <class T>
Index number_of(cl_device_id device, cl_device_info key) {
  T value{};
  BITMILL_CL_CALL(clGetDeviceInfo, device, key, sizeof value, &value, nullptr);
  return static_cast<Index>(value);
}

std::string text_of(cl_device_id device, cl_device_info key) {
  std::size_t size = 0;
  BITMILL_CL_CALL(clGetDeviceInfo, device, key, 0, nullptr, &size);
  std::string text(size, '\0');
  BITMILL_CL_CALL(clGetDeviceInfo, device, key, size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

bool is_gpu(cl_device_id device) {
  return (number_of<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

/// A loader without drivers, and a platform without devices, each answer with an error. Some
/// drivers fail if two threads start them at once.
std::vector<cl_device_id> all_devices() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  cl_uint count = 0;
  if (library() == nullptr || BITMILL_CL(clGetPlatformIDs)(0, nullptr, &count) != CL_SUCCESS ||
      count == 0) {
    return {};
  }
  std::vector<cl_platform_id> platforms(count);
  BITMILL_CL_CALL(clGetPlatformIDs, count, platforms.data(), nullptr);
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (BITMILL_CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) !=
        CL_SUCCESS) {
      continue;
    }
    devices.resize(devices.size() + count);
    BITMILL_CL_CALL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, &*(devices.end() - count),
                    nullptr);
  }
  std::stable_partition(devices.begin(), devices.end(), is_gpu);
  return devices;
}

cl_device_id device_named(std::string_view name) {
  const std::vector<cl_device_id> devices = all_devices();
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (name == "opencl" || name == fmt::format("opencl:{}", i)) return devices[i];
  }
  if (!devices.empty()) {
    unsupported("there is no device '{}'; the last is opencl:{}", name, devices.size() - 1);
  }
  unsupported(
      "device '{}' is not available: {}", name,
      library() == nullptr ? "libOpenCL.so.1 is not installed" : "no OpenCL driver has a device");
}

Limits limits_of(cl_device_id device) {
  return {number_of<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
          number_of<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE),
          number_of<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS),
          number_of<std::size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE) / 8,
          number_of<cl_uint>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8,
          number_of<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
          number_of<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
          (number_of<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
           CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0};
}

}  // namespace

// A preloaded library, such as Oclgrind's, comes first.
void* find_function(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  if (function == nullptr && library() != nullptr) function = dlsym(library(), name);
  if (function == nullptr) unsupported("OpenCL's {} is not installed", name);
  return function;
}

void check(cl_int code, std::string_view call) {
  static const std::map<cl_int, std::string_view> kCauses = {
      {CL_DEVICE_NOT_AVAILABLE, "the device is not available"},
      {CL_COMPILER_NOT_AVAILABLE, "the driver has no compiler"},
      {CL_MEM_OBJECT_ALLOCATION_FAILURE, "the device has too little memory"},
      {CL_OUT_OF_RESOURCES, "the device is out of resources"},
      {CL_OUT_OF_HOST_MEMORY, "the driver is out of memory"}};
  if (code == CL_SUCCESS) return;
  throw Error(Error::Kind::system, fmt::format("OpenCL's {} failed with code {}{}{}", call, code,
                                               kCauses.contains(code) ? ": " : "",
                                               kCauses.contains(code) ? kCauses.at(code) : ""));
}

void Release::operator()(cl_context handle) const { BITMILL_CL(clReleaseContext)(handle); }
void Release::operator()(cl_command_queue handle) const {
  BITMILL_CL(clReleaseCommandQueue)(handle);
}
void Release::operator()(cl_mem handle) const { BITMILL_CL(clReleaseMemObject)(handle); }
void Release::operator()(cl_program handle) const { BITMILL_CL(clReleaseProgram)(handle); }
void Release::operator()(cl_kernel handle) const { BITMILL_CL(clReleaseKernel)(handle); }

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> list;
  for (cl_device_id device : all_devices()) {
    list.push_back({fmt::format("opencl:{}", list.size()), text_of(device, CL_DEVICE_NAME),
                    is_gpu(device), number_of<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)});
  }
  return list;
}

Device::Device(std::string_view name)
    : id_(device_named(name)),
      limits_(limits_of(id_)),
      identity_(fmt::format("{}/{}/{}", text_of(id_, CL_DEVICE_NAME),
                            text_of(id_, CL_DEVICE_VERSION), text_of(id_, CL_DRIVER_VERSION))),
      context_(BITMILL_CL_CREATE(clCreateContext, nullptr, 1, &id_, nullptr, nullptr)),
      queue_(BITMILL_CL_CREATE(clCreateCommandQueue, context(), id_, 0)) {}

Owned<cl_mem> Device::allocate(Index bytes, const void* contents) const {
  if (bytes > limits_.buffer_bytes) {
    throw Error(
        Error::Kind::system,
        fmt::format(
            "the device has too little memory: it gives {} bytes at once, and {} are needed",
            limits_.buffer_bytes, bytes));
  }
  const bool copies = contents != nullptr && bytes > 0;
  return BITMILL_CL_CREATE(clCreateBuffer, context(),
                           copies ? CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE,
                           std::max<Index>(bytes, 1),
                           copies ? const_cast<void*>(contents) : nullptr);
}

void Device::wait() const { BITMILL_CL_CALL(clFinish, queue()); }

}  // namespace bitmill::gpu
