#include "formats/onnx/proto.h"

#include "core/check.h"
#include "formats/operands.h"
#include "formats/wire.h"

namespace bitmill::onnx {
namespace {

using namespace wire;  // NOLINT(google-build-using-namespace): the notation of this file.

// clang-format off
TensorProto parse_tensor(Reader reader) {
  TensorProto tensor;
  bool is_external = false;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1):   tensor.dims.push_back(reader.get_int64()); break;
      case bytes(1):    append(tensor.dims, reader.get_packed_int64()); break;
      case varint(2):   tensor.data_type = reader.get_int32(); break;
      case fixed32(4):  tensor.floats.push_back(reader.get_float()); break;
      case bytes(4):    append(tensor.floats, reader.get_packed_float()); break;
      case varint(5): case varint(7): case varint(11):
                        tensor.integers.push_back(reader.get_int64()); break;
      case bytes(5): case bytes(7): case bytes(11):
                        append(tensor.integers, reader.get_packed_int64()); break;
      case bytes(8):    tensor.name = get_text(reader); break;
      case bytes(9):    tensor.raw_data = get_text(reader); break;
      case fixed64(10): tensor.doubles.push_back(reader.get_double()); break;
      case bytes(10):   append(tensor.doubles, reader.get_packed_double()); break;
      case bytes(13): {
        const Reader entry = reader.get_message();
        tensor.external_data[find_text(entry, 1)] = find_text(entry, 2);
        break;
      }
      case varint(14):  is_external = reader.get_int64() == 1; break;
      default:          reader.skip();
    }
  }
  if (!is_external) tensor.external_data.clear();
  return tensor;
}

AttributeProto::Type attribute_type(Index code) {
  switch (code) {
    case 1: case 6: return AttributeProto::Type::reals;
    case 2: case 7: return AttributeProto::Type::integers;
    case 3: case 8: return AttributeProto::Type::texts;
    case 4:         return AttributeProto::Type::tensor;
    case 5:         return AttributeProto::Type::graph;
    default:        return AttributeProto::Type::other;
  }
}

GraphProto parse_graph(Reader reader, int depth);

AttributeProto parse_attribute(Reader reader, int depth) {
  AttributeProto attribute;
  const Index code = find_integer(reader, 20, 0);
  attribute.type = attribute_type(code);
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1):                    attribute.name = get_text(reader); break;
      case fixed32(2): case fixed32(7): attribute.reals.push_back(reader.get_float()); break;
      case bytes(7):                    append(attribute.reals, reader.get_packed_float()); break;
      case varint(3): case varint(8):   attribute.integers.push_back(reader.get_int64()); break;
      case bytes(8):                    append(attribute.integers, reader.get_packed_int64()); break;
      case bytes(4): case bytes(9):     attribute.texts.push_back(get_text(reader)); break;
      case bytes(21):                   attribute.reference = get_text(reader); break;
      case bytes(5):
        attribute.tensor = std::make_shared<TensorProto>(parse_tensor(reader.get_message()));
        break;
      case bytes(6):
        attribute.graph = std::make_shared<GraphProto>(parse_graph(reader.get_message(), depth + 1));
        break;
      default:                          reader.skip();
    }
  }
  // Writers that follow proto3 leave out a single number that is zero, or an empty text.
  if (code == 1) attribute.reals.resize(1);
  if (code == 2) attribute.integers.resize(1);
  if (code == 3) attribute.texts.resize(1);
  if ((code == 4 && !attribute.tensor) || (code == 5 && !attribute.graph)) attribute.type = {};
  return attribute;
}

NodeProto parse_node(Reader reader, int depth) {
  NodeProto node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): node.inputs.push_back(get_text(reader)); break;
      case bytes(2): node.outputs.push_back(get_text(reader)); break;
      case bytes(3): node.name = get_text(reader); break;
      case bytes(4): node.op_type = get_text(reader); break;
      case bytes(5): node.attributes.push_back(parse_attribute(reader.get_message(), depth)); break;
      case bytes(7): node.domain = get_text(reader); break;
      case bytes(8): node.overload = get_text(reader); break;
      default:       reader.skip();
    }
  }
  return node;
}

/// Sets `version` if `opset` is the default domain's.
void note_opset(const Reader& opset, Index& version) {
  if (is_default_domain(find_text(opset, 1))) version = find_integer(opset, 2, 0);
}

FunctionProto parse_function(Reader reader) {
  FunctionProto function;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1):  function.name = get_text(reader); break;
      case bytes(4):  function.inputs.push_back(get_text(reader)); break;
      case bytes(5):  function.outputs.push_back(get_text(reader)); break;
      case bytes(7):  function.nodes.push_back(parse_node(reader.get_message(), 0)); break;
      case bytes(9):  note_opset(reader.get_message(), function.opset); break;
      case bytes(10): function.domain = get_text(reader); break;
      case bytes(11): function.defaults.push_back(parse_attribute(reader.get_message(), 0)); break;
      case bytes(13): function.overload = get_text(reader); break;
      default:        reader.skip();
    }
  }
  return function;
}
// clang-format on

ValueInfoProto parse_value_info(const Reader& reader) {
  ValueInfoProto info{find_text(reader, 1)};
  const Reader type = find_message(reader, 2).value_or(Reader());
  const Reader tensor_type = find_message(type, 1).value_or(Reader());
  info.data_type = static_cast<int>(find_integer(tensor_type, 1, 0));
  if (std::optional<Reader> shape = find_message(tensor_type, 2)) {
    info.shape.emplace();
    while (shape->next(1, Wire::length_delimited)) {
      info.shape->push_back(find_integer(shape->get_message(), 1, -1));
    }
  }
  return info;
}

GraphProto parse_graph(Reader reader, int depth) {
  if (depth > kMaxNesting) unsupported("nesting deeper than {} is not supported", kMaxNesting);
  GraphProto graph;
  while (reader.next()) {
    // clang-format off
    switch (reader.tag_and_type()) {
      case bytes(1):  graph.nodes.push_back(parse_node(reader.get_message(), depth)); break;
      case bytes(5):  graph.initializers.push_back(parse_tensor(reader.get_message())); break;
      case bytes(11): graph.inputs.push_back(parse_value_info(reader.get_message())); break;
      case bytes(12): graph.outputs.push_back(parse_value_info(reader.get_message())); break;
      case bytes(15): graph.has_sparse_initializers = true; [[fallthrough]];
      default:        reader.skip();
    }
    // clang-format on
  }
  return graph;
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  require(!bytes.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the model: run `git lfs pull`");
  try {
    Reader reader(bytes.data(), bytes.size());
    const std::optional<Reader> graph = find_message(reader, 7);
    require(graph.has_value(), "not an ONNX model, or cut short: it has no graph");
    ModelProto model{parse_graph(*graph, 0)};
    for (Reader rest = reader; rest.next(25, Wire::length_delimited);) {
      model.functions.push_back(parse_function(rest.get_message()));
    }
    bool names_an_opset = false;
    for (; reader.next(8, Wire::length_delimited); names_an_opset = true) {
      note_opset(reader.get_message(), model.opset);
    }
    require(names_an_opset, "the file is cut short, or damaged: it names no opset");
    return model;
  } catch (const protozero::end_of_buffer_exception&) {
    fail("not an ONNX model, or cut short: a field runs past the end of the file");
  } catch (const protozero::exception& error) {
    fail("not an ONNX model, or damaged ({})", error.what());
  }
}

}  // namespace bitmill::onnx
