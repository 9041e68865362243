#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Numbers from `low` up to `high`, in their element type, from Philox4x32-10 as TensorFlow uses
/// it. `draw` counts the earlier runs; each starts 256 blocks for each element after the one
/// before.
struct RandomUniform {
  static constexpr std::string_view name = "RandomUniform";
  static constexpr int first_known_input = 3;
  std::uint64_t key = 0;
  std::uint64_t stream = 0;
  BITMILL_ATTRIBUTES(key, stream);

  TensorType infer(Value draw, Value low, Value high, Value shape) const;
  void evaluate(const Tensor& draw, const Tensor& low, const Tensor& high, const Tensor& shape,
                const Tensor& y) const;
};

}  // namespace bitmill
