// Groups of operators that run as one step, whatever the back end.
#pragma once

#include <memory>
#include "graph/graph.h"

namespace bitmill {

enum class Role {
  simple,     ///< It works element by element on the tile that it is handed.
  root,       ///< It reads memory in its own pattern, and hands out tiles. A group has one at most.
  unfusable,  ///< It stands alone.
};

Role role_of(const Node& node);

/// Whether a node has types that kernels take, which are float32 and for some operators codes, and
/// no empty input.
bool is_kernel_work(const Node& node);

/// Whether a root takes its input in runs of neighbours, each of them once.
bool streams_its_input(const Node& node);

/// Why operators cannot share a step.
enum class Refusal {
  none,
  unfusable,
  follows_unfusable,
  second_root,
  other_shape,
  reads_in_place,
  too_large
};

std::string_view to_string(Refusal refusal);

/// The most simple operators after a root, or before it.
inline constexpr std::size_t kMaxSimpleOperators = 256;

/// One root, or none, and any graph of simple operators after it. These have results of the root's
/// shape, so they can all work on one tile of it at a time. A reduction, a softmax or a norm may
/// also compute its input as it goes.
struct Group {
  std::shared_ptr<Group> prologue;  ///< A group without a root, or null.
  Node* root = nullptr;
  std::vector<Node*> epilogue;  ///< Each after its inputs.
  Values outputs;               ///< The values that are stored, apart from the prologue's.
  Refusal apart_because = Refusal::none;  ///< From the last of the groups that it reads.

  /// A group of one.
  static Group of(Node& node);

  const Node& first() const { return root != nullptr ? *root : *epilogue.front(); }
  const Node& last() const { return epilogue.empty() ? *root : *epilogue.back(); }
  const Shape& shape() const { return first().types[0].shape; }
  /// In the order in which they run.
  std::vector<Node*> nodes() const;

  /// Whether a node that reads this group may join it.
  Refusal refuses(const Node& reader) const;
  void add(Node& reader);

  /// The same for a group that neither reads this one nor is read by it.
  Refusal refuses(const Group& other) const;
  void absorb(Group other);
};

}  // namespace bitmill
