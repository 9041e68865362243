#pragma once

#include <memory>
#include <vector>

#include "bitmill/tensor.h"

namespace bitmill {

class Constant;
class Graph;
struct Node;

using ConstantPtr = std::shared_ptr<const Constant>;

/// One result of one node. A null value stands for an absent optional input.
class Value {
 public:
  Value() = default;
  Value(Node* node, int index) : node_(node), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value&) const = default;

  Node& node() const { return *node_; }
  int index() const { return index_; }
  Graph& graph() const;
  /// Numbers the values of a graph from zero.
  int id() const;

  bool is_typed() const;
  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  Index rank() const { return shape().size(); }
  Index size() const { return type().size(); }

  /// Null unless the value is known before the model runs.
  const ConstantPtr& constant() const;

 private:
  Node* node_ = nullptr;
  int index_ = 0;
};

using Values = std::vector<Value>;

}  // namespace bitmill
