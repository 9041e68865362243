// A node of a frozen TensorFlow graph.
#pragma once

#include <map>
#include <string_view>
#include "formats/operands.h"
#include "formats/wire.h"

namespace bitmill::blueoil {

struct NodeDef {
  std::string_view name;
  std::string_view op;
  std::vector<std::string_view> inputs;
  std::map<std::string_view, wire::Reader> attributes;

  static NodeDef parse(wire::Reader reader);
};

DType to_dtype(Index code);
/// Empty if the rank is open.
std::optional<Shape> parse_shape(wire::Reader reader);

class Node : public Operands {
 public:
  Node(const NodeDef& def, Values inputs, Graph& graph, std::vector<NodeDef> body)
      : Operands(std::move(inputs)), graph(graph), def_(def), body_(std::move(body)) {}

  Graph& graph;

  Index integer(std::string_view name, Index fallback = 0) const;
  bool flag(std::string_view name) const;
  float real(std::string_view name, float fallback) const;
  std::string_view text(std::string_view name) const;
  Dims list(std::string_view name) const;
  DType dtype(std::string_view name, DType fallback) const;
  Tensor tensor() const;

  /// Whether the node is a function of the file whose body has this operator.
  bool calls(std::string_view op) const;

 private:
  wire::Reader attribute(std::string_view name) const;

  const NodeDef& def_;
  std::vector<NodeDef> body_;
};

using Translations = std::map<std::string_view, TranslationOf<const Node>>;

const Translations& translations();

}  // namespace bitmill::blueoil
