#include "formats/openvino/graph_reader.h"
#include <unordered_map>
#include "formats/openvino/operators.h"
#include "formats/stored.h"

namespace bitmill::openvino {
namespace {

std::string text_of(const pugi::xml_node& element, const char* name) {
  return element.attribute(name).value();
}

std::vector<pugi::xml_node> ports_of(const pugi::xml_node& layer, const char* side) {
  const auto ports = layer.child(side).children("port");
  return {ports.begin(), ports.end()};
}

/// The first of a list of tensor names, or `preferred` if that is among them or there are none.
std::string choose_name(std::string_view list, const std::string& preferred) {
  std::vector<std::string> names(1);
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (list[i] == ',') {
      names.emplace_back();
    } else {
      names.back() += list.substr(i).starts_with("\\,") ? list[++i] : list[i];
    }
  }
  return list.empty() || std::ranges::count(names, preferred) > 0 ? preferred : names[0];
}

/// The 16 values of the 4-bit NormalFloat type.
Value normal_floats(Graph& graph) {
  return graph.constant(Tensor::of<float>(
      {16},
      {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
       0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}));
}

/// The low bits of `x`, as a tensor of a packed type holds them.
Value wrapped(Value x, const Packing& packing) {
  const int sign = packing.is_signed ? 1 << (packing.bits - 1) : 0;
  const Value whole = convert(x, DType::i32);
  const Value low = packing.bits == 1
                        ? convert(x, DType::boolean)
                        : function_of<fn::BitwiseAnd>(whole + sign, (1 << packing.bits) - 1) - sign;
  return convert(low, packing.is_signed ? DType::i8 : DType::u8);
}

/// Callers give and get a packed type as its bytes.
void show_as_bytes(TensorInfo& info, const Packing& packing) {
  info = {
      info.name, DType::u8,
      Shape{info.is_static() ? packing.bytes_for(info.shape->product()) : TensorInfo::kDynamic}};
}

}  // namespace

GraphReader::GraphReader(Reading& reading, const pugi::xml_node& net, Graph& graph, int depth)
    : reading_(reading), graph_(graph), depth_(depth) {
  std::unordered_map<std::string, Entry*> by_id;
  for (const pugi::xml_node& element : net.child("layers").children("layer")) {
    Entry& entry = layers_.emplace_back(Entry{
        element,
        std::make_shared<Origin>(Origin{text_of(element, "name"), text_of(element, "type")})});
    entry.sources.resize(ports_of(element, "input").size());
    require(by_id.emplace(text_of(element, "id"), &entry).second, "two layers have the id {}",
            text_of(element, "id"));
  }
  for (const pugi::xml_node& edge : net.child("edges").children("edge")) {
    const auto end = [&](const char* layer, const char* port, const char* side) {
      const auto found = by_id.find(text_of(edge, layer));
      require(found != by_id.end(), "an edge names layer {}, which does not exist",
              text_of(edge, layer));
      const std::vector<pugi::xml_node> ports = ports_of(found->second->element, side);
      const auto match = std::ranges::find(ports, text_of(edge, port),
                                           [](const auto& p) { return text_of(p, "id"); });
      require(match != ports.end(), "{} has no {} port {}", describe(found->second->origin), side,
              text_of(edge, port));
      return Port{found->second, static_cast<std::size_t>(match - ports.begin())};
    };
    const Port target = end("to-layer", "to-port", "input");
    const Port source = target.layer->sources[target.index] =
        end("from-layer", "from-port", "output");
    if (target.index == 1 && target.layer->is("BinaryConvolution")) {
      source.layer->is_binary_filter = true;
    }
  }
}

Signature GraphReader::read() {
  for (Entry& layer : layers_) {
    if (layer.is("Parameter")) read(layer);
  }
  for (Entry& layer : layers_) {
    if (layer.is("Result") || layer.is("Assign")) read_with_sources(layer);
  }
  return signature_;
}

MemoryBuilder& GraphReader::memory() const {
  if (depth_ > 0) unsupported("state inside a body is not supported");
  return reading_.memory;
}

Body GraphReader::read_body(const pugi::xml_node& element) const {
  if (depth_ >= kMaxNesting) unsupported("nesting deeper than {} is not supported", kMaxNesting);
  auto source = std::make_shared<Source>();
  Signature signature = GraphReader(reading_, element, *source->graph, depth_ + 1).read();
  return {std::move(signature), source};
}

void GraphReader::read_with_sources(Entry& last) {
  for (std::vector<Entry*> path{&last}; !path.empty();) {
    Entry& layer = *path.back();
    layer.entered = true;
    const auto unread = std::ranges::find_if(layer.sources, [](const Port& port) {
      return port.layer == nullptr || !port.layer->results;
    });
    if (unread == layer.sources.end()) {
      if (!layer.results) read(layer);
      path.pop_back();
      continue;
    }
    require(unread->layer != nullptr, "{}: an input has no edge", describe(layer.origin));
    require(!unread->layer->entered, "{} depends on itself", describe(layer.origin));
    path.push_back(unread->layer);
  }
}

// After a problem, an untyped stand-in lets the search for more problems go on.
Value GraphReader::use(const Port& port) {
  require(port.layer != nullptr && port.layer->results, "a Parameter has an input");
  const Values& results = *port.layer->results;
  if (port.index < results.size()) return results[port.index];
  if (!results.empty()) {
    reading_.problems.add(
        port.layer->origin->op + " layer", port.layer->origin->name,
        Error(Error::Kind::unsupported, fmt::format("its output {} is not supported", port.index)));
  }
  return graph_.stand_in();
}

void GraphReader::read(Entry& entry) {
  graph_.origin = entry.origin;
  ++reading_.operator_counts[entry.origin->op];
  Values inputs;
  for (const Port& source : entry.sources) inputs.push_back(use(source));
  entry.results.emplace();
  if (entry.is("Const") && !reading_.weights) {
    reading_.weights = within(reading_.weights_path.filename().string(),
                              [&] { return std::make_shared<const File>(reading_.weights_path); });
  }
  reading_.problems.attempt(entry.origin->op + " layer", entry.origin->name, [&] {
    entry.results = translate(entry, Layer(entry.element, inputs, *this));
  });
  if (depth_ > 0 || entry.sources.empty()) return;
  for (std::size_t i = 0;
       i < std::min(entry.results->size(), ports_of(entry.element, "output").size()); ++i) {
    graph_.taps.push_back({name_of({&entry, i}), (*entry.results)[i]});
  }
}

Values GraphReader::translate(const Entry& entry, const Layer& layer) {
  if (entry.is("Const")) return {read_constant(entry, layer)};
  if (entry.is("Parameter")) return {read_parameter(entry, layer)};
  if (entry.is("Result")) {
    read_result(entry, layer);
    return {};
  }
  const Translation* translation = find_translation(entry.origin->op);
  if (translation == nullptr) unsupported("the operator (opset {}) is not supported", layer.opset);
  Values results = (*translation)(layer);
  // Operators work on a byte for each element of a packed type.
  if (const auto packing =
          packing_of(text_of(entry.element.child("output").child("port"), "precision"))) {
    results.at(0) = wrapped(results.at(0), *packing);
  }
  return results;
}

Value GraphReader::read_constant(const Entry& entry, const Layer& layer) const {
  const auto stored = [&](const TensorType& type) {
    require(layer.integer("size") >= type.bytes(), "{} needs {} bytes, but has {}", type,
            type.bytes(), layer.integer("size"));
    return graph_.constant(
        stored_in(reading_.weights, layer.integer("offset"), type, /*is_external=*/true));
  };
  const Shape shape = layer.dims("shape");
  const std::string_view type = layer.text("element_type");
  std::optional<Packing> packing = packing_of(type == "nf4" ? "u4" : type);
  if (!packing) return convert(stored({dtype_named(type), shape}), layer.dtype("element_type"));
  if (entry.is_binary_filter) packing->high_first = false;  // So OpenVINO's CPU plugin reads them.
  const Value codes = make(UnpackBits{*packing, shape},
                           {stored({DType::u8, {packing->bytes_for(shape.product())}})});
  return type == "nf4" ? gather(normal_floats(graph_), 0, codes) : codes;
}

Value GraphReader::read_parameter(const Entry& entry, const Layer& layer) {
  const std::string names = text_of(entry.element.child("output").child("port"), "names");
  TensorInfo& info =
      signature_.inputs.emplace_back(TensorInfo{choose_name(names, entry.origin->name)});
  signature_.input_ids.push_back(text_of(entry.element, "id"));
  const Value input = graph_.input();
  info.shape = layer.shape("shape");
  if (depth_ > 0 && layer.text("element_type") == "dynamic") return input;
  info.dtype = layer.dtype("element_type");
  const std::optional<Packing> packing = packing_of(layer.text("element_type"));
  if (!packing || depth_ > 0) return input;
  if (!info.is_static()) unsupported("an open shape of a packed type is not supported");
  const UnpackBits unpack{*packing, *info.shape};
  show_as_bytes(info, *packing);
  return make(unpack, {input});
}

std::string GraphReader::name_of(const Port& port, const std::string& names) {
  const std::vector<pugi::xml_node> ports = ports_of(port.layer->element, "output");
  const std::string fallback =
      port.layer->origin->name + (ports.size() > 1 ? fmt::format(".{}", port.index) : "");
  return choose_name(names.empty() ? text_of(ports[port.index], "names") : names, fallback);
}

// The port that feeds a Result is all that the file says of an output.
void GraphReader::read_result(const Entry& entry, const Layer& layer) {
  Value& output = graph_.outputs.emplace_back(layer.input());
  signature_.output_ids.push_back(text_of(entry.element, "id"));
  const Port& source = entry.sources[0];
  const pugi::xml_node port = ports_of(source.layer->element, "output")[source.index];
  TensorInfo& info = signature_.outputs.emplace_back(
      TensorInfo{name_of(source, text_of(entry.element, "output_names")), DType::f32, Shape{}});
  for (const pugi::xml_node& dim : port.children("dim")) {
    info.shape->push_back(std::max<Index>(dim.text().as_llong(-1), TensorInfo::kDynamic));
  }
  const std::string precision = text_of(port, "precision");
  if (depth_ > 0 && precision == "UNSPECIFIED") return;
  info.dtype = dtype_named(precision) == DType::f16 ? half() : dtype_named(precision);
  if (const auto packing = packing_of(precision); packing && depth_ == 0) {
    output = make(PackBits{*packing}, {output});
    show_as_bytes(info, *packing);
  }
}

}  // namespace bitmill::openvino
