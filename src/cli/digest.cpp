#include "cli/digest.h"

#include <nettle/sha2.h>

#include <cmath>

#include "cli/print.h"
#include "core/check.h"
#include "core/file.h"
#include "core/layout.h"
#include "graph/convert.h"

namespace bitmill::cli {
namespace {

class Hash {
 public:
  Hash() { sha256_init(&state_); }

  void add(std::span<const std::byte> bytes) {
    sha256_update(&state_, bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
  }

  /// Machines differ in the payloads of their NaNs, so each counts as all ones.
  void add(const Tensor& tensor) {
    types_ += fmt::format("  {}", tensor.type());
    if (!is_float(tensor.dtype())) return add(tensor.bytes());
    const Tensor copy = own_copy(tensor);
    const Tensor numbers = convert(tensor, DType::f64);
    const Index width = size_of(tensor.dtype());
    for (Index i = 0; i < copy.size(); ++i) {
      if (std::isnan(numbers.data<double>()[i])) {
        std::fill_n(copy.raw() + i * width, width, std::byte{255});
      }
    }
    add(copy.bytes());
  }

  void print(std::string_view subject) {
    std::array<std::uint8_t, SHA256_DIGEST_SIZE> digest{};
    sha256_digest(&state_, digest.size(), digest.data());
    fmt::print("{:<8}{:02x}{}\n", subject, fmt::join(digest, ""), types_);
  }

 private:
  sha256_ctx state_{};
  std::string types_;
};

}  // namespace

void print_digest(const Model& model, const NamedTensors& inputs, const Trace& outputs) {
  Hash of_model;
  for (const std::filesystem::path& path : model.files()) {
    within(path.string(), [&] { of_model.add(std::as_bytes(std::span(File(path).map().bytes))); });
  }
  Hash of_inputs;
  std::map<std::string, Shape> shapes;
  for (const TensorInfo& input : model.inputs()) {
    of_inputs.add(inputs.at(input.name));
    shapes[input.name] = inputs.at(input.name).shape();
  }
  Hash of_outputs;
  for (const auto& output : outputs) of_outputs.add(output.second);
  of_model.print("model");
  of_inputs.print("input");
  of_outputs.print("output");
  fmt::print("cost    {}\n", summary_of(model.cost(shapes)));
}

}  // namespace bitmill::cli
