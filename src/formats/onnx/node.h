#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx/proto.h"
#include "formats/onnx/tensors.h"
#include "graph/graph.h"

namespace bitmill::onnx {

/// A node as an operator's translation sees it. It notes which attributes were asked for, so that
/// any other is an error and not a silent guess.
class NodeReader {
 public:
  NodeReader(const NodeProto& node, Values inputs, Index opset, Graph& graph, TensorReader& tensors)
      : opset(opset), graph(graph), node_(node), inputs_(std::move(inputs)), tensors_(tensors) {}

  const Index opset;
  Graph& graph;

  /// Throws if the input is absent.
  Value input(std::size_t index = 0) const;
  Value optional_input(std::size_t index) const;
  /// All of them; there must be at least one.
  Values inputs() const;
  int output_count() const { return static_cast<int>(node_.outputs.size()); }

  bool has(std::string_view name) const;
  Index integer(std::string_view name);
  Index integer(std::string_view name, Index fallback);
  bool flag(std::string_view name, bool fallback = false);
  float real(std::string_view name, float fallback);
  /// Empty if it is absent.
  Dims dims(std::string_view name);
  /// A tensor attribute, or a list of numbers, as a constant; null if it is absent.
  Value constant(std::string_view name);
  /// An operand that was an attribute before opset `moved_in`, and is input `index` since.
  Value attribute_or_input(std::string_view name, Index moved_in, std::size_t index);

  /// What a text attribute stands for. The first option is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) {
    const AttributeProto* attribute = find(name, AttributeProto::Type::text);
    for (const auto& [text, meaning] : options) {
      if (attribute == nullptr || attribute->text == text) return meaning;
    }
    unsupported("attribute {}='{}' is not supported", name, attribute->text);
  }

  /// Accepts the attribute only with this value.
  void only(std::string_view name, Index value);
  /// Accepts an attribute that cannot change what inference computes.
  void ignore(std::string_view name) { asked_.push_back(name); }

  std::vector<std::string_view> unread_attributes() const;

 private:
  const AttributeProto* find(std::string_view name);
  const AttributeProto* find(std::string_view name, AttributeProto::Type type);

  const NodeProto& node_;
  Values inputs_;
  TensorReader& tensors_;
  std::vector<std::string_view> asked_;
};

}  // namespace bitmill::onnx
