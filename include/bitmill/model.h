#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bitmill/cost.h"
#include "bitmill/error.h"
#include "bitmill/report.h"
#include "bitmill/tensor.h"

namespace bitmill {

struct Options {
  /// 0 means every CPU that this process may use.
  int threads = 0;
  /// "cpu", "opencl" for the first OpenCL device, or any name from `devices()`.
  std::string device = "cpu";
  /// "f32"; "fast" to let OpenCL keep weights as float16; or "f16" to round what convolutions and
  /// products multiply to float16.
  std::string precision = "f32";
  /// If false, every operator runs on its own, unrewritten, on the plain evaluator.
  bool optimize = true;
  /// How many sets of input shapes keep their compiled plan.
  int max_plans = 32;
  /// Rewrite rules to leave out, from `rule_names()`.
  std::vector<std::string> disabled_rules;
  /// The most `Cost::iops` of one run. With it, a model that has no finite cost is refused too.
  std::optional<Index> max_cost;
  /// The most bytes that one run may need for weights, the values between steps, and outputs.
  std::optional<Index> max_memory;
  /// On OpenCL, times the tile sizes of each product that the cache has no choice for.
  bool tune = false;
};

struct DeviceInfo {
  std::string name;  ///< For `Options::device`.
  std::string model;
  bool is_gpu = false;
  Index memory_bytes = 0;  ///< 0 for the CPU.
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;
/// Tensors with their names, each after those that it is computed from.
using Trace = std::vector<std::pair<std::string, Tensor>>;

/// A loaded model. Copies share it, and any number of threads may run it at once.
class Model {
 public:
  static Model load(const std::filesystem::path& path, const Options& options = {});

  /// A file's inputs, without compiling it.
  static std::vector<TensorInfo> read_inputs(const std::filesystem::path& path);

  /// Writes a .bml file, which is whole or else as it was. It holds no options and no state.
  void save(const std::filesystem::path& path) const;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  int threads() const;

  /// Returns new tensors, in the order of `outputs()`.
  std::vector<Tensor> run(const NamedTensors& inputs) const;
  /// Returns any of `tensor_names()` instead. Rules that would remove one of them hold back.
  std::vector<Tensor> run(const NamedTensors& inputs, const std::vector<std::string>& names) const;
  /// Runs the same graph as `run` does, and returns every named tensor that is left in it.
  Trace trace(const NamedTensors& inputs) const;
  /// What the nodes of the file's main graph compute.
  std::vector<std::string> tensor_names() const;

  /// Forgets what the model keeps between runs: its variables, and its random draws.
  void reset_state() const;
  /// Runs once, and reports every step with its time.
  RunReport profile(const NamedTensors& inputs) const;

  /// The steps for inputs of these types, in the order of `inputs()`, without running them.
  RunReport inspect(const std::vector<TensorType>& inputs) const;

  /// The price of a run, without running. An input that is not named has its declared shape, with 1
  /// for an open first extent.
  Cost cost(const std::map<std::string, Shape>& shapes = {}) const;

  /// What it was read from: the file that was named, and then those with its weights.
  const std::vector<std::filesystem::path>& files() const;

  /// How many nodes of each operator the file has.
  const std::map<std::string, int>& operator_counts() const;

  class Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<Impl> impl_;
};

/// For each format ("onnx"), the names of the operators that its importer takes.
std::map<std::string, std::vector<std::string>> supported_operators();

/// The CPU, and then each OpenCL device, GPUs first.
std::vector<DeviceInfo> devices();

std::vector<std::string> rule_names();

/// The kernels in use: "scalar", "avx2", "avx2-vnni" or "avx512". `BITMILL_ISA` caps it.
std::string instruction_set();

/// Measures how many float32 multiply-adds one core does in a second, from registers.
double measure_peak_macs();

std::string version();

}  // namespace bitmill
