// The parts of onnx.proto that inference needs. Every string points into the file's bytes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "bitmill/dims.h"

namespace bitmill::onnx {

struct TensorProto {
  std::string_view name;
  int data_type = 0;
  std::vector<Index> dims;
  // The elements are in one of these.
  std::string_view raw_data;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<Index> integers;
  std::map<std::string_view, std::string_view> external_data;
};

struct GraphProto;

struct AttributeProto {
  /// A single number or text counts as a list of one.
  enum class Type { other, reals, integers, texts, tensor, graph };

  std::string_view name;
  Type type = Type::other;
  std::vector<float> reals;
  std::vector<Index> integers;
  std::vector<std::string_view> texts;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
  std::string_view reference;  ///< In a function: the attribute of the call that this one takes.
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  int data_type = 0;                        ///< 0 if it is not a tensor.
  std::optional<std::vector<Index>> shape;  ///< Negative where an extent is symbolic or unknown.
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  bool has_sparse_initializers = false;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Index opset = 0;
};

struct ModelProto {
  GraphProto graph;
  std::vector<FunctionProto> functions;
  Index opset = 0;  ///< Of the default domain; 0 if the model does not use it.
};

inline bool is_default_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

ModelProto parse_model(std::string_view bytes);

}  // namespace bitmill::onnx
