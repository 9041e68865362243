#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "formats/memory.h"
#include "formats/onnx/node.h"
#include "formats/problems.h"

namespace bitmill::onnx {

/// What all the graphs of one model share.
struct Reading {
  const ModelProto& model;
  TensorReader& tensors;
  MemoryBuilder& memory;
  Problems problems;
  std::map<std::string, int> operator_counts;
  Index nodes = 0;
};

/// One scope of names: the model's graph, the body of a node, or a call of a function.
class GraphReader : public Scope {
 public:
  GraphReader(Reading& reading, Graph& graph)
      : reading_(reading), graph_(graph), opset_(reading.model.opset) {}

  /// Gives the graph its inputs and outputs, and all between. Returns the inputs that are not
  /// weights.
  std::vector<const ValueInfoProto*> read(const GraphProto& proto);

  Graph& graph() const override { return graph_; }
  TensorReader& tensors() const override { return reading_.tensors; }
  Index opset() const override { return opset_; }
  Body read_body(const GraphProto& proto) override;
  Value run_number() const override;

 private:
  struct Definition {
    Value value;
    const NodeProto* withheld_by = nullptr;  ///< The node that should have given it, but cannot.
    bool absent = false;                     ///< An optional input that a function did not get.
  };

  bool knows(std::string_view name) const;
  Value use(std::string_view name);
  void read_initializers(const GraphProto& proto);
  void read_nodes(const std::vector<NodeProto>& nodes);
  void read_node(const NodeProto& node);
  Values translate(NodeProto node, const Origin& origin);
  Values call(const FunctionProto& function, const NodeProto& node, const Values& inputs);
  void bind_attributes(NodeProto& node) const;

  Reading& reading_;
  Graph& graph_;
  Index opset_;
  int depth_ = 0;
  std::unordered_map<std::string_view, Definition> definitions_;
  GraphReader* outer_ = nullptr;           ///< Of a body.
  Values captured_;                        ///< What a body reads from `outer_`.
  std::vector<AttributeProto> arguments_;  ///< The attributes of the function that this is in.
};

}  // namespace bitmill::onnx
