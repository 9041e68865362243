#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx/proto.h"
#include "formats/onnx/tensors.h"
#include "formats/operands.h"
#include "graph/stage.h"

namespace bitmill::onnx {

/// A graph attribute. Its inputs are those that it declares, then one for each captured value.
struct Body {
  std::shared_ptr<Source> source;
  Values captured;
  const GraphProto* proto;
};

/// Where a node stands.
class Scope {
 public:
  virtual ~Scope() = default;

  virtual Graph& graph() const = 0;
  virtual TensorReader& tensors() const = 0;
  virtual Index opset() const = 0;
  virtual Body read_body(const GraphProto& proto) = 0;
  virtual Value run_number() const = 0;
};

/// A node as an operator's translation sees it. It notes which attributes were asked for, so that
/// any other is an error and not a silent guess.
class NodeReader : public Operands {
 public:
  NodeReader(const NodeProto& node, Values inputs, Scope& scope)
      : Operands(std::move(inputs)),
        opset(scope.opset()),
        graph(scope.graph()),
        node_(node),
        scope_(scope) {}

  const Index opset;
  Graph& graph;

  int output_count() const { return static_cast<int>(node_.outputs.size()); }

  Value run_number() const { return scope_.run_number(); }

  bool has(std::string_view name) const;
  Index integer(std::string_view name);
  Index integer(std::string_view name, Index fallback);
  bool flag(std::string_view name, bool fallback = false);
  float real(std::string_view name, float fallback);
  /// These four are empty if it is absent.
  std::vector<float> reals(std::string_view name);
  std::vector<Index> integers(std::string_view name);
  Dims dims(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);
  std::string_view text(std::string_view name);
  Body body(std::string_view name);
  /// A tensor attribute, or a list of numbers, as a constant; null if it is absent.
  Value constant(std::string_view name);
  /// An operand that was an attribute before opset `moved_in`, and is input `index` since.
  Value attribute_or_input(std::string_view name, Index moved_in, std::size_t index);

  /// What a text attribute stands for. The first option is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) {
    const std::vector<std::string_view> given = texts(name);
    for (const auto& [text, meaning] : options) {
      if (given.empty() || given[0] == text) return meaning;
    }
    unsupported("attribute {}='{}' is not supported", name, given[0]);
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

  Scope& scope_;
  std::vector<std::string_view> asked_;
};

}  // namespace bitmill::onnx
