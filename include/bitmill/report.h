#pragma once

#include <map>
#include <string>
#include <vector>
#include "bitmill/tensor.h"

namespace bitmill {

/// One step of a compiled model.
struct StepReport {
  std::vector<std::string> ops;    ///< The operators fused into it, in order.
  std::string root;                ///< The one among them that decides the kernel, if any.
  std::vector<std::string> nodes;  ///< The nodes of the model's file whose work it does.
  std::string kernel;
  std::string device;
  std::string source;  ///< Of its OpenCL kernel.
  std::string
      precision;     ///< Such as "f32", "int8", or "w1a2" for one-bit weights and two-bit inputs.
  std::string note;  ///< Why a layer with few bits has no bit kernel.
  TensorType output;
  std::vector<int> inputs;    ///< The earlier steps that it reads.
  std::string apart_because;  ///< Why it is not fused with the last of those.
  Index macs = 0;             ///< Multiply-adds by the operators' definitions; Winograd does fewer.
  Index weight_bytes = 0;     ///< Constants that it reads, as packed.
  Index stored_bytes = 0;     ///< All the results that it writes to memory.
  double seconds = 0;         ///< Set by `Model::profile`.
};

/// A node of the model's file. Those that depend on constants and shapes alone are left out.
struct NodeReport {
  std::string name;
  std::string op;
  TensorType output;
  std::vector<int> inputs;  ///< The earlier nodes that it reads.
  int step = -1;            ///< The one that does its work, if it needs any.
};

struct RunReport {
  std::vector<NodeReport> nodes;
  std::vector<StepReport> steps;
  std::map<std::string, int> rules;  ///< How often each fired.
  Index arena_bytes = 0;             ///< Memory for the values between steps.
  Index weight_bytes = 0;            ///< Constants that the steps read, as packed.
  int compiled_programs = 0;         ///< OpenCL programs that the cache did not have.
  /// False if later steps are missing because their shapes depend on values.
  bool complete = true;
};

}  // namespace bitmill
