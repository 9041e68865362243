#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/constant.h"
#include "graph/op.h"
#include "graph/value.h"

namespace bitmill {

/// The node of the model's file that a node of ours comes from.
struct Origin {
  std::string name;
  std::string op;
};
using OriginPtr = std::shared_ptr<const Origin>;

/// "node 'conv1' (Conv)", or nothing.
std::string describe(const OriginPtr& origin);

/// The two operators without inputs.
struct Input {
  static constexpr std::string_view name = "Input";
};
struct Literal {
  static constexpr std::string_view name = "Constant";
};

struct Node {
  Graph* graph;
  Op op;
  Values inputs;
  std::vector<TensorType> types;  ///< Of the results; empty while they cannot be known.
  ConstantPtr constant;
  OriginPtr origin;
  int first_id;  ///< The id of result 0.
  int depth;     ///< The longest path here from an input, when the node was made.

  Value result(int index = 0) { return {this, index}; }
  bool is_leaf() const { return inputs.empty(); }
};

/// A tensor's name in the model's file. It follows the value through rewrites, but does not keep it
/// alive or hold any rule back.
struct Tap {
  std::string name;
  Value value;
};

/// A dataflow graph, typed as far as its inputs allow.
///
/// An importer leaves the inputs untyped, and its operators are recorded as they come. Copying that
/// graph onto typed inputs specialises it: composites expand, shapes are inferred, and all that
/// depends on constants and shapes alone folds. So operators and rules only ever see static shapes.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value input(const std::optional<TensorType>& type = std::nullopt);
  /// An untyped value that nothing computes. It lets an importer go on after an error, to find
  /// more.
  Value stand_in() { return append(Literal{}, {}, {}).result(); }
  Value constant(ConstantPtr constant);
  Value constant(Tensor tensor) { return constant(Constant::of(std::move(tensor))); }

  /// The results of `op`: expanded, folded or typed if the inputs allow, and recorded otherwise.
  Values add(const Op& op, Values inputs);

  /// Repeats a node of another graph here.
  Values copy(const Node& node, Values inputs);

  /// The nodes that the outputs depend on, each after its inputs.
  std::vector<Node*> schedule() const { return schedule(outputs); }
  std::vector<Node*> schedule(const Values& wanted) const;

  const Values& inputs() const { return inputs_; }
  int value_count() const { return value_count_; }
  /// Every node ever made, dead ones too, oldest first.
  std::deque<Node>& nodes() { return nodes_; }

  Values outputs;
  std::vector<Tap> taps;
  /// Given to new nodes.
  OriginPtr origin;

 private:
  Node& append(const Op& op, Values inputs, std::vector<TensorType> types);

  std::deque<Node> nodes_;
  Values inputs_;
  int value_count_ = 0;
};

/// One T for each value of a graph.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Graph& graph) : items_(graph.value_count()) {}

  T& operator[](Value value) { return items_[value.id()]; }
  const T& operator[](Value value) const { return items_[value.id()]; }

  /// Makes room for values that were added since.
  void grow(const Graph& graph) { items_.resize(graph.value_count()); }

 private:
  std::vector<T> items_;
};

/// For each value, how many times the scheduled nodes and the graph's outputs read it.
ValueMap<int> count_uses(const Graph& graph, const std::vector<Node*>& schedule);

/// The operator that makes `value`, if it is a T.
template <Operator T>
const T* made_by(Value value) {
  return value.node().op.as<T>();
}

struct Making {
  Op op;
  Values inputs;
};

/// What makes `value`. A folded constant is unfolded.
Making making_of(Value value);

/// Adds an operator with one result to the graph of its first input.
Value make(const Op& op, Values inputs);

/// Whether a value only shows its node's first input in another shape or type.
bool is_derived(Value value);

/// Makes further outputs of the taps whose values a typed graph computes anyway. Returns their
/// names.
std::vector<std::string> output_taps(Graph& graph);

}  // namespace bitmill
