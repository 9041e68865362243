#include "formats/openvino/importer.h"

#include <unordered_map>

#include "formats/openvino/operators.h"
#include "formats/problems.h"
#include "formats/stored.h"
#include "graph/convert.h"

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

/// What a port says of its tensor. Only for outputs, where the file has nothing better.
TensorInfo describe_port(const pugi::xml_node& port, std::string name) {
  static const std::map<std::string, DType> kTypes = {
      {"BOOL", DType::boolean}, {"U8", DType::u8},    {"U16", DType::u16},  {"U32", DType::u32},
      {"U64", DType::u64},      {"I8", DType::i8},    {"I16", DType::i16},  {"I32", DType::i32},
      {"I64", DType::i64},      {"FP16", DType::f16}, {"FP32", DType::f32}, {"FP64", DType::f64}};
  const std::string precision = text_of(port, "precision");
  if (!kTypes.contains(precision)) unsupported("element type '{}' is not supported", precision);
  TensorInfo info{std::move(name), kTypes.at(precision), Shape{}};
  for (const pugi::xml_node& dim : port.children("dim")) {
    info.shape->push_back(std::max<Index>(dim.text().as_llong(-1), TensorInfo::kDynamic));
  }
  return info;
}

class Importer {
 public:
  Importer(const pugi::xml_node& net, std::filesystem::path weights_path)
      : half_(net.attribute("version").as_int() == 10 ? DType::f32 : DType::f16),
        weights_path_(std::move(weights_path)) {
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
      target.layer->sources[target.index] = end("from-layer", "from-port", "output");
    }
  }

  ImportedModel import() && {
    for (Entry& layer : layers_) {
      if (layer.is("Parameter")) read(layer);
    }
    for (Entry& layer : layers_) {
      if (layer.is("Result") || layer.is("Assign")) read_with_sources(layer);
    }
    problems_.throw_if_any();
    require(!model_.outputs.empty(), "the model has no outputs");
    return std::move(model_);
  }

 private:
  struct Entry;
  struct Port {
    Entry* layer = nullptr;
    std::size_t index = 0;
  };
  struct Entry {
    pugi::xml_node element;
    OriginPtr origin;
    std::vector<Port> sources;
    bool entered = false;
    std::optional<Values> results;  ///< Empty after a problem.

    bool is(std::string_view type) const { return equal_ignoring_case(origin->op, type); }
  };

  Graph& graph() const { return *model_.source.graph; }

  void read_with_sources(Entry& last) {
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

  /// After a problem, an untyped stand-in lets the search for more problems go on.
  Value use(const Port& port) {
    const Values& results = *port.layer->results;
    if (port.index < results.size()) return results[port.index];
    if (!results.empty()) {
      problems_.add(port.layer->origin->op + " layer", port.layer->origin->name,
                    Error(Error::Kind::unsupported,
                          fmt::format("its output {} is not supported", port.index)));
    }
    return graph().input();
  }

  void read(Entry& entry) {
    graph().origin = entry.origin;
    ++model_.operator_counts[entry.origin->op];
    Values inputs;
    for (const Port& source : entry.sources) inputs.push_back(use(source));
    entry.results.emplace();
    if (entry.is("Const") && !weights_) {
      weights_ = within(weights_path_.filename().string(),
                        [&] { return std::make_shared<const File>(weights_path_); });
    }
    try {
      entry.results = translate(entry, Layer(entry.element, inputs, graph(), half_));
    } catch (const Error& error) {
      problems_.add(entry.origin->op + " layer", entry.origin->name, error);
    }
  }

  Values translate(const Entry& entry, const Layer& layer) {
    if (entry.is("Const")) {
      return {convert(graph().constant(read_constant(layer)), layer.dtype("element_type"))};
    }
    if (entry.is("Parameter")) {
      const std::string names = text_of(entry.element.child("output").child("port"), "names");
      model_.inputs.push_back(
          {choose_name(names, entry.origin->name), layer.dtype("element_type"), layer.shape()});
      return {graph().input()};
    }
    if (entry.is("Result")) {
      graph().outputs.push_back(layer.input());
      DType& dtype = model_.outputs.emplace_back(describe_output(entry)).dtype;
      if (dtype == DType::f16) dtype = half_;
      return {};
    }
    const Translation* translation = find_translation(entry.origin->op);
    if (translation == nullptr) {
      unsupported("the operator (opset {}) is not supported", layer.opset);
    }
    layer.choice<bool>("auto_broadcast", {{"numpy", true}, {"none", true}, {"explicit", true}});
    return (*translation)(layer);
  }

  static TensorInfo describe_output(const Entry& result) {
    const Port& source = result.sources[0];
    const std::vector<pugi::xml_node> ports = ports_of(source.layer->element, "output");
    const std::string fallback =
        source.layer->origin->name + (ports.size() > 1 ? fmt::format(".{}", source.index) : "");
    const std::string own_names = text_of(result.element, "output_names");
    return describe_port(
        ports[source.index],
        choose_name(own_names.empty() ? text_of(ports[source.index], "names") : own_names,
                    fallback));
  }

  ConstantPtr read_constant(const Layer& layer) const {
    const TensorType type{layer.stored_dtype("element_type"), layer.dims("shape")};
    require(layer.integer("size") >= type.bytes(), "{} needs {} bytes, but has {}", type,
            type.bytes(), layer.integer("size"));
    return stored_in(weights_, layer.integer("offset"), type, /*is_external=*/true);
  }

  DType half_;
  std::filesystem::path weights_path_;
  std::shared_ptr<const File> weights_;
  std::deque<Entry> layers_;
  ImportedModel model_;
  Problems problems_;
};

}  // namespace

ImportedModel import_model(const std::filesystem::path& path) {
  const File::Mapping text = File(path).map();
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(text.bytes.data(), text.bytes.size());
  require(parsed, "not XML, or cut short: {} at byte {}", parsed.description(), parsed.offset);
  const pugi::xml_node net = document.child("net");
  require(!net.empty(), "not OpenVINO IR: it has no <net>");
  const int version = net.attribute("version").as_int();
  if (version < 10) unsupported("IR version {} is not supported: the oldest is 10", version);
  return Importer(net, std::filesystem::path(path).replace_extension(".bin")).import();
}

}  // namespace bitmill::openvino
