// Groups of operators that run as one step, whatever the back end.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace bitmill {

/// One root, or none, and any graph of elementwise operators after it. Every node of a group has
/// a result of the same shape, so they can all work on one tile of it at a time.
struct Group {
  Node* root = nullptr;
  std::vector<Node*> epilogue;  ///< Each after its inputs.
  Values outputs;               ///< The values that are read outside the group.

  const Node& first() const { return root != nullptr ? *root : *epilogue.front(); }
  const Node& last() const { return epilogue.empty() ? *root : *epilogue.back(); }
  const Shape& shape() const { return first().types[0].shape; }
  std::vector<Node*> nodes() const;
};

inline constexpr std::size_t kMaxEpilogue = 96;

/// Whether a node is one for the float32 kernels: it maps float32 to float32, and no input is
/// empty.
bool is_float_work(const Node& node);

/// Covers a typed graph's operators with groups, each after those that it reads.
std::vector<Group> fuse(const Graph& graph);

/// The same with every operator alone, as a root.
std::vector<Group> leave_unfused(const Graph& graph);

}  // namespace bitmill
