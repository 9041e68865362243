#include "formats/onnx/importer.h"

#include <unordered_map>

#include "formats/onnx/operators.h"
#include "formats/problems.h"

namespace bitmill::onnx {
namespace {

constexpr Index kOldestOpset = 7;

std::string name_of(const NodeProto& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

std::string operator_of(const NodeProto& node) {
  return is_default_domain(node.domain) ? std::string(node.op_type)
                                        : fmt::format("{}.{}", node.domain, node.op_type);
}

TensorInfo to_info(const ValueInfoProto& proto) {
  if (proto.data_type == 0) unsupported("only tensors of a stated element type are supported");
  TensorInfo info{std::string(proto.name), to_dtype(proto.data_type), std::nullopt};
  if (proto.shape) {
    info.shape.emplace();
    for (const Index extent : *proto.shape)
      info.shape->push_back(std::max(extent, TensorInfo::kDynamic));
  }
  return info;
}

class Importer {
 public:
  Importer(const ModelProto& proto, TensorReader& tensors) : proto_(proto), tensors_(tensors) {}

  ImportedModel import() && {
    read_initializers();
    read_inputs();
    read_nodes();
    read_outputs();
    problems_.throw_if_any();
    return std::move(model_);
  }

 private:
  /// What a name stands for: a value, or else the node that would have to give it.
  struct Definition {
    Value value;
    const NodeProto* withheld_by = nullptr;
  };

  Graph& graph() const { return *model_.source.graph; }

  void attempt(std::string_view subject, std::string_view name, auto&& action) {
    try {
      action();
    } catch (const Error& error) {
      problems_.add(subject, name, error);
    }
  }

  /// After a problem, an untyped stand-in lets the search for more problems go on.
  Value use(std::string_view name) {
    const auto found = definitions_.find(name);
    require(found != definitions_.end(), "it is never computed");
    if (const NodeProto* node = found->second.withheld_by) {
      problems_.add(
          operator_of(*node) + " node", name_of(*node),
          Error(Error::Kind::unsupported, fmt::format("its output '{}' is not supported", name)));
    }
    return found->second.value ? found->second.value : graph().input();
  }

  void read_initializers() {
    if (proto_.graph.has_sparse_initializers) unsupported("sparse initializers are not supported");
    for (const TensorProto& tensor : proto_.graph.initializers) {
      Value& value = definitions_[tensor.name].value;
      try {
        value = graph().constant(tensors_.read(tensor));
      } catch (const Error& error) {
        // A damaged file would repeat its fault for every tensor.
        if (error.kind() != Error::Kind::unsupported)
          throw error.within(fmt::format("tensor '{}'", tensor.name));
        problems_.add("tensor", tensor.name, error);
      }
    }
  }

  void read_inputs() {
    for (const ValueInfoProto& input : proto_.graph.inputs) {
      if (definitions_.contains(input.name)) continue;  // Old files list their weights here too.
      definitions_[input.name].value = graph().input();
      attempt("input", input.name, [&] { model_.inputs.push_back(to_info(input)); });
    }
  }

  void read_outputs() {
    require(!proto_.graph.outputs.empty(), "the model has no outputs");
    for (const ValueInfoProto& output : proto_.graph.outputs) {
      attempt("output", output.name, [&] {
        model_.outputs.push_back(to_info(output));
        graph().outputs.push_back(use(output.name));
      });
    }
  }

  /// Nodes should come after those they read. One that does not waits for the name it lacks.
  void read_nodes() {
    std::unordered_map<std::string_view, std::vector<const NodeProto*>> waiting;
    for (const NodeProto& next : proto_.graph.nodes) {
      for (std::vector<const NodeProto*> ready{&next}; !ready.empty();) {
        const NodeProto& node = *ready.back();
        ready.pop_back();
        const auto lacking = std::ranges::find_if(node.inputs, [&](std::string_view name) {
          return !name.empty() && !definitions_.contains(name);
        });
        if (lacking != node.inputs.end()) {
          waiting[*lacking].push_back(&node);
          continue;
        }
        read_node(node);
        for (const std::string_view name : node.outputs) {
          if (auto woken = waiting.extract(name)) {
            ready.insert(ready.end(), woken.mapped().begin(), woken.mapped().end());
          }
        }
      }
    }
    if (waiting.empty()) return;
    const auto first = std::ranges::min_element(
        waiting, {}, [](const auto& entry) { return entry.second.front(); });
    fail("{}: its input '{}' is never computed, or depends on itself",
         describe(origin_of(*first->second.front())), first->first);
  }

  static OriginPtr origin_of(const NodeProto& node) {
    return std::make_shared<Origin>(Origin{name_of(node), operator_of(node)});
  }

  Values inputs_of(const NodeProto& node) {
    Values inputs;
    for (const std::string_view name : node.inputs)
      inputs.push_back(name.empty() ? Value() : use(name));
    return inputs;
  }

  void read_node(const NodeProto& node) {
    const OriginPtr origin = graph().origin = origin_of(node);
    ++model_.operator_counts[origin->op];
    Values results;
    attempt(origin->op + " node", origin->name, [&] { results = translate(node, *origin); });
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      Definition definition{i < results.size() ? results[i] : Value()};
      if (!definition.value && !results.empty()) definition.withheld_by = &node;
      require(definitions_.emplace(node.outputs[i], definition).second,
              "{}: '{}' is computed twice", describe(origin), node.outputs[i]);
    }
  }

  Values translate(const NodeProto& node, const Origin& origin) {
    if (!is_default_domain(node.domain)) unsupported("the operator is not supported");
    const Translation* translation = find_translation(node.op_type);
    if (translation == nullptr)
      unsupported("the operator (opset {}) is not supported", proto_.opset);
    require(proto_.opset != 0, "the model names no opset for it");
    NodeReader reader(node, inputs_of(node), proto_.opset, graph(), tensors_);
    Values results = (*translation)(reader);
    for (const std::string_view name : reader.unread_attributes()) {
      problems_.add(
          origin.op + " node", origin.name,
          Error(Error::Kind::unsupported, fmt::format("attribute {} is not supported", name)));
    }
    return results;
  }

  const ModelProto& proto_;
  TensorReader& tensors_;
  ImportedModel model_;
  Problems problems_;
  std::unordered_map<std::string_view, Definition> definitions_;
};

}  // namespace

ImportedModel import_model(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(path);
  const File::Mapping mapping = file->map();
  const ModelProto proto = parse_model(mapping.bytes);
  if (proto.opset != 0 && proto.opset < kOldestOpset) {
    unsupported("opset {} is not supported: the oldest is {}", proto.opset, kOldestOpset);
  }
  TensorReader tensors(path, file, mapping.bytes);
  return Importer(proto, tensors).import();
}

}  // namespace bitmill::onnx
