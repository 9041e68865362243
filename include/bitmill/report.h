#pragma once

#include <string>
#include <vector>

#include "bitmill/tensor.h"

namespace bitmill {

/// One step of a compiled model.
struct StepReport {
  std::vector<std::string> ops;    ///< The operators fused into it, in order.
  std::vector<std::string> nodes;  ///< Their names in the model's file.
  std::string kernel;
  std::string device;
  TensorType output;
  Index macs = 0;      ///< Multiply-adds by the operators' definitions; Winograd does fewer.
  double seconds = 0;  ///< Set by `Model::profile`.
};

struct RunReport {
  std::vector<StepReport> steps;
  Index arena_bytes = 0;   ///< Memory for the values between steps.
  Index weight_bytes = 0;  ///< Constants that the steps read, as packed.
  /// False if later steps are missing because their shapes depend on values.
  bool complete = true;
};

}  // namespace bitmill
