#include "fuse/fuse.h"

#include <algorithm>

#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "ops/resize.h"

namespace bitmill {
namespace {

template <class... Ops>
bool is_one_of(const Op& op) {
  return ((op.as<Ops>() != nullptr) || ...);
}

bool can_be_epilogue(const Node& node) {
  const auto* elementwise = node.op.as<Elementwise>();
  return elementwise != nullptr && elementwise->is_vectorised() && is_float_work(node);
}

bool can_take(const Group& group, const Node& node) {
  const bool open =
      group.root == nullptr ||
      (is_float_work(*group.root) &&
       is_one_of<Convolution, MatMul, Pool, Reduce, Resample, Softmax, Normalize>(group.root->op));
  return open && group.shape() == node.types[0].shape && group.epilogue.size() < kMaxEpilogue;
}

// A node may join only the latest of the groups that it reads. All its other inputs are then ready
// when that group runs, so the groups can never form a cycle.
std::vector<Group> make_groups(const Graph& graph, bool (*is_epilogue)(const Node&)) {
  std::vector<Group> groups;
  ValueMap<std::size_t> group_number(graph);  // From 1; 0 for inputs and constants.
  ValueMap<char> escapes(graph);
  for (const Value output : graph.outputs) escapes[output] = 1;

  for (Node* node : graph.schedule()) {
    if (node->is_leaf()) continue;
    std::size_t number = 0;
    for (const Value input : node->inputs) {
      if (input) number = std::max(number, group_number[input]);
    }
    const bool fusable = is_epilogue(*node);
    if (!fusable || number == 0 || !can_take(groups[number - 1], *node)) {
      groups.push_back({fusable ? nullptr : node, {}, {}});
      number = groups.size();
    }
    if (fusable) groups[number - 1].epilogue.push_back(node);
    for (int i = 0; i < node->op.result_count(); ++i) group_number[node->result(i)] = number;
    for (const Value input : node->inputs) {
      if (input && group_number[input] != number) escapes[input] = 1;
    }
  }

  for (Group& group : groups) {
    for (Node* node : group.nodes()) {
      for (int i = 0; i < node->op.result_count(); ++i) {
        if (escapes[node->result(i)] != 0) group.outputs.push_back(node->result(i));
      }
    }
  }
  return groups;
}

}  // namespace

std::vector<Node*> Group::nodes() const {
  std::vector<Node*> all = epilogue;
  if (root != nullptr) all.insert(all.begin(), root);
  return all;
}

bool is_float_work(const Node& node) {
  return node.types[0].dtype == DType::f32 && node.inputs[0].dtype() == DType::f32 &&
         std::ranges::all_of(node.inputs, [](Value input) { return !input || input.size() > 0; });
}

std::vector<Group> fuse(const Graph& graph) { return make_groups(graph, can_be_epilogue); }

std::vector<Group> leave_unfused(const Graph& graph) {
  return make_groups(graph, [](const Node&) { return false; });
}

}  // namespace bitmill
