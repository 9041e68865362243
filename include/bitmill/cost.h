#pragma once

#include <string>
#include <vector>

#include "bitmill/dims.h"

namespace bitmill {

/// The price of one run. It follows from the model's file and the input shapes alone.
struct Cost {
  struct Node {
    std::string name;
    std::string op;
    Index iops = 0;
    Index cvm_ops = 0;
  };

  /// For each node, its weight in the table of operators times the size of its output.
  Index iops = 0;
  /// What CVM charges: its own weights, and 5 for each element of each tensor.
  Index cvm_ops = 0;
  std::vector<Node> nodes;
  /// If this is not empty there is no finite cost, and the figures cover only a part of the model.
  std::string unbounded_because;
};

}  // namespace bitmill
