#include "cvm/c_api.h"

#include <algorithm>
#include <cstdio>

#include "formats/cvm/importer.h"
#include "runtime/model_impl.h"

namespace bitmill::cvm {
namespace {

using Size = unsigned long long;  // NOLINT(google-runtime-int): the API's own.

Options options_for(int type, int id) {
  enum { kCpu, kGpu, kFormal };
  if (type < kCpu || type > kFormal) unsupported("there is no device type {}", type);
  return {.device = type == kGpu ? fmt::format("opencl:{}", id) : "cpu",
          .optimize = type != kFormal};
}

/// The API has only a status, so the cause goes to standard error.
int guarded(auto&& action) {
  try {
    const FloatMode float_mode;
    action();
    return SUCCEED;
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "bitmill: %s\n", exception.what());
    const auto* error = dynamic_cast<const Error*>(&exception);
    return error != nullptr && error->kind() == Error::Kind::invalid ? ERROR_LOGIC : ERROR_RUNTIME;
  }
}

template <class T>
T* given(T* pointer) {
  require(pointer != nullptr, "an argument is null");
  return pointer;
}

std::string_view bytes_at(const char* start, int length) {
  require(length >= 0, "a length is negative");
  return {given(start), static_cast<std::size_t>(length)};
}

struct Loaded {
  Loaded(std::string_view symbol, std::string_view params, const Options& options)
      : program(symbol),
        model(std::make_shared<Model::Impl>("", program.with_params(params), options)) {
    for (const TensorInfo& output : model.outputs()) {
      const Shape& shape = *output.shape;
      const Index own = program.postprocess() == "argmax" ? 1 : shape.product() / shape.back();
      require(rows == 0 || own == rows, "its heads differ in their number of rows");
      rows = own;
      output_bytes += TensorType{output.dtype, shape}.bytes();
    }
  }

  TensorType input_type() const { return {model.inputs()[0].dtype, *model.inputs()[0].shape}; }

  /// Writes the first row of each head, then the second, and so on.
  void run(std::string_view input, char* output) const {
    require(std::ssize(input) == input_type().bytes(), "the input must have {} bytes, not {}",
            input_type().bytes(), input.size());
    const std::vector<Tensor> heads =
        model.run({{"data", own_copy(Tensor(input_type(), input.data()))}});
    for (Index row = 0; row < rows; ++row) {
      for (const Tensor& head : heads) {
        const Index length = head.type().bytes() / rows;
        output =
            std::copy_n(reinterpret_cast<const char*>(head.raw()) + row * length, length, output);
      }
    }
  }

  Program program;
  Model model;
  Index rows = 0;
  Index output_bytes = 0;
};

const Loaded& loaded(void* model) { return *static_cast<const Loaded*>(given(model)); }

int answer(void* model, Size* size, auto&& get) {
  return guarded([&] { *given(size) = get(loaded(model)); });
}

void write(const std::string& text, char* to) {
  std::copy_n(text.c_str(), text.size() + 1, given(to));
}

}  // namespace
}  // namespace bitmill::cvm

using namespace bitmill::cvm;  // NOLINT(google-build-using-namespace)

int CVMAPILoadModel(const char* graph_json, int graph_length, const char* params, int params_length,
                    void** model, int device_type, int device_id) {
  return guarded([&] {
    *given(model) = nullptr;
    *model = new Loaded(bytes_at(graph_json, graph_length), bytes_at(params, params_length),
                        options_for(device_type, device_id));
  });
}

int CVMAPIFreeModel(void* model) {
  return guarded([&] { delete static_cast<Loaded*>(model); });
}

int CVMAPIInference(void* model, char* input, int input_length, char* output) {
  return guarded([&] { loaded(model).run(bytes_at(input, input_length), given(output)); });
}

int CVMAPIGetVersion(void* model, char* version) {
  return guarded([&] { write(loaded(model).program.version(), version); });
}

int CVMAPIGetPreprocessMethod(void* model, char* method) {
  return guarded([&] { write(loaded(model).program.postprocess(), method); });
}

int CVMAPIGetInputLength(void* model, Size* size) {
  return answer(model, size, [](const Loaded& x) { return x.input_type().bytes(); });
}

int CVMAPIGetOutputLength(void* model, Size* size) {
  return answer(model, size, [](const Loaded& x) { return x.output_bytes; });
}

int CVMAPIGetInputTypeSize(void* model, Size* size) {
  return answer(model, size, [](const Loaded& x) { return size_of(x.input_type().dtype); });
}

int CVMAPIGetOutputTypeSize(void* model, Size* size) {
  return answer(model, size, [](const Loaded& x) { return size_of(x.model.outputs()[0].dtype); });
}

int CVMAPIGetStorageSize(void* model, Size* size) {
  return answer(model, size, [](const Loaded& x) { return x.program.storage_bytes(); });
}

int CVMAPIGetGasFromModel(void* model, Size* gas) {
  return answer(model, gas, [](const Loaded& x) { return x.program.cost().cvm_ops; });
}

int CVMAPIGetGasFromGraphFile(const char* graph_json, Size* gas) {
  return guarded([&] { *given(gas) = Program(given(graph_json)).cost().cvm_ops; });
}
