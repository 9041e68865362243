#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>
#include "bitmill/model.h"

namespace bitmill {

struct QuantizeOptions {
  /// "int8"; or "exact", for integers alone between the inputs and the outputs.
  std::string to = "int8";
  /// How the range of a layer's input is chosen: "mse" for the least error, or "minmax".
  std::string method = "mse";
  /// The most `QuantizeReport::Output::error` that any output may have. For int8, layers stay in
  /// float to meet it, and it is 0.1 by default. An exact model has none by default.
  std::optional<double> budget;
  /// Moves the outliers of some channels into the weights, where that lowers the error.
  bool smooth = true;
  /// Takes out the mean error that rounding the weights makes.
  bool correct_bias = true;
  int threads = 0;
  /// Called with what is being done, and how far that is. The total is 0 while it is not known.
  std::function<void(std::string_view task, Index done, Index total)> progress;
};

struct QuantizeReport {
  struct Output {
    std::string name;
    /// The root mean square of its difference from the original, over that of the original. For
    /// integers it is the share that differ.
    double error = 0;
  };
  struct Layer {
    std::string name;  ///< Layers that read one tensor are one entry.
    double error = 0;  ///< The largest of the outputs', if this layer alone is quantized.
    bool is_quantized = true;
  };

  Index samples = 0;
  std::vector<Output> outputs;
  std::vector<Layer> layers;  ///< The worst first.
};

struct Quantized {
  Model model;
  QuantizeReport report;
};

/// Gives the next set of inputs, or nothing at the end.
using Samples = std::function<std::optional<NamedTensors>()>;

/// Calibrates a float model on the samples, which it takes once and keeps in a temporary file.
/// The result depends on the model, the samples and the options, and on no machine.
Quantized quantize(const std::filesystem::path& path, const Samples& samples,
                   const QuantizeOptions& options = {});

}  // namespace bitmill
