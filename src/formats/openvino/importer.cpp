#include "formats/openvino/importer.h"
#include "formats/openvino/graph_reader.h"

namespace bitmill::openvino {

ImportedModel import_model(const std::filesystem::path& path) {
  const File::Mapping text = File(path).map();
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(text.bytes.data(), text.bytes.size());
  require(parsed, "not XML, or cut short: {} at byte {}", parsed.description(), parsed.offset);
  const pugi::xml_node net = document.child("net");
  require(!net.empty(), "not OpenVINO IR: it has no <net>");
  const int version = net.attribute("version").as_int();
  if (version < 10) unsupported("IR version {} is not supported: the oldest is 10", version);

  ImportedModel model;
  MemoryBuilder memory(model.source);
  const auto weights = std::filesystem::path(path).replace_extension(".bin");
  Reading reading{weights, version == 10 ? DType::f32 : DType::f16, memory};
  const Signature signature = GraphReader(reading, net, *model.source.graph, 0).read();
  reading.problems.throw_if_any();
  require(!signature.outputs.empty(), "the model has no outputs");
  model.inputs = signature.inputs;
  model.outputs = signature.outputs;
  model.memory = memory.finish();
  model.operator_counts = std::move(reading.operator_counts);
  if (std::error_code ignored; exists(weights, ignored)) model.files = {weights};
  return model;
}

}  // namespace bitmill::openvino
