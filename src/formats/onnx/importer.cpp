#include "formats/onnx/importer.h"

#include "formats/onnx/graph_reader.h"
#include "formats/onnx/operators.h"

namespace bitmill::onnx {
namespace {

constexpr Index kOldestOpset = 7;

TensorInfo to_info(const ValueInfoProto& proto) {
  if (proto.data_type == 0) unsupported("only tensors of a stated element type are supported");
  TensorInfo info{std::string(proto.name), to_dtype(proto.data_type), std::nullopt};
  if (proto.shape) {
    info.shape.emplace();
    for (const Index extent : *proto.shape) {
      info.shape->push_back(std::max(extent, TensorInfo::kDynamic));
    }
  }
  return info;
}

/// That is how Brevitas gives fewer than eight bits in standard operators.
bool clips_codes(const GraphProto& graph) {
  std::string_view codes;
  return std::ranges::any_of(graph.nodes, [&](const NodeProto& node) {
    if (node.op_type == "QuantizeLinear" && !node.outputs.empty()) codes = node.outputs[0];
    return node.op_type == "Clip" && !node.inputs.empty() && node.inputs[0] == codes;
  });
}

}  // namespace

ImportedModel import_model(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(path);
  const File::Mapping mapping = file->map();
  const ModelProto proto = parse_model(mapping.bytes);
  if (proto.opset != 0 && proto.opset < kOldestOpset) {
    unsupported("opset {} is not supported: the oldest is {}", proto.opset, kOldestOpset);
  }
  require(!proto.graph.outputs.empty(), "the model has no outputs");

  TensorReader tensors(path, file, mapping.bytes);
  ImportedModel model;
  MemoryBuilder memory(model.source);
  Reading reading{proto, tensors, memory};
  for (const ValueInfoProto* input : GraphReader(reading, *model.source.graph).read(proto.graph)) {
    reading.problems.attempt("input", input->name,
                             [&] { model.inputs.push_back(to_info(*input)); });
  }
  for (const ValueInfoProto& output : proto.graph.outputs) {
    reading.problems.attempt("output", output.name,
                             [&] { model.outputs.push_back(to_info(output)); });
  }
  reading.problems.throw_if_any();
  model.memory = memory.finish();
  model.operator_counts = std::move(reading.operator_counts);
  for (const auto& entry : tensors.external_files()) model.files.push_back(entry.second->path());
  model.runs_by_sample =
      clips_codes(proto.graph) || std::ranges::any_of(model.operator_counts, [](const auto& entry) {
        return is_qonnx(entry.first);
      });
  return model;
}

}  // namespace bitmill::onnx
