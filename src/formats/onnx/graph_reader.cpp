#include "formats/onnx/graph_reader.h"

#include "formats/onnx/operators.h"

namespace bitmill::onnx {
namespace {

/// Functions that call each other could make a small file into an endless graph.
constexpr Index kMostNodes = 1'000'000;

OriginPtr origin_of(const NodeProto& node) {
  const std::string_view name =
      node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  const std::string op = is_default_domain(node.domain)
                             ? std::string(node.op_type)
                             : fmt::format("{}.{}", node.domain, node.op_type);
  return std::make_shared<Origin>(Origin{std::string(name), op});
}

}  // namespace

std::vector<const ValueInfoProto*> GraphReader::read(const GraphProto& proto) {
  read_initializers(proto);
  std::vector<const ValueInfoProto*> inputs;
  for (const ValueInfoProto& input : proto.inputs) {
    if (definitions_.contains(input.name)) continue;  // Old files list their weights here too.
    definitions_[input.name].value = graph_.input();
    inputs.push_back(&input);
  }
  read_nodes(proto.nodes);
  for (const ValueInfoProto& output : proto.outputs) {
    const Value value =
        within(fmt::format("output '{}'", output.name), [&] { return use(output.name); });
    graph_.outputs.push_back(value ? value : graph_.stand_in());
  }
  return inputs;
}

Body GraphReader::read_body(const GraphProto& proto) {
  auto source = std::make_shared<Source>();
  GraphReader inner(reading_, *source->graph);
  inner.opset_ = opset_;
  inner.depth_ = depth_ + 1;
  inner.outer_ = this;
  inner.arguments_ = arguments_;
  inner.read(proto);
  return {source, inner.captured_, &proto};
}

Value GraphReader::run_number() const {
  if (!reading_.memory.serves(graph_)) {
    unsupported("random numbers inside a body are not supported");
  }
  return reading_.memory.run_number();
}

bool GraphReader::knows(std::string_view name) const {
  return name.empty() || definitions_.contains(name) || (outer_ != nullptr && outer_->knows(name));
}

// After a problem, an untyped stand-in lets the search for more problems go on.
Value GraphReader::use(std::string_view name) {
  if (name.empty()) return {};
  require(knows(name), "it is never computed");
  if (!definitions_.contains(name)) {
    const Value outside = outer_->use(name);
    if (!outside) return {};
    if (!outside.constant()) captured_.push_back(outside);
    definitions_[name].value =
        outside.constant() ? graph_.constant(outside.constant()) : graph_.input();
  }
  const Definition& definition = definitions_[name];
  if (definition.withheld_by != nullptr) {
    const OriginPtr origin = origin_of(*definition.withheld_by);
    reading_.problems.add(
        origin->op + " node", origin->name,
        Error(Error::Kind::unsupported, fmt::format("its output '{}' is not supported", name)));
  }
  return definition.value || definition.absent ? definition.value : graph_.stand_in();
}

void GraphReader::read_initializers(const GraphProto& proto) {
  if (proto.has_sparse_initializers) unsupported("sparse initializers are not supported");
  for (const TensorProto& tensor : proto.initializers) {
    Value& value = definitions_[tensor.name].value;
    try {
      value = graph_.constant(reading_.tensors.read(tensor));
    } catch (const Error& error) {
      // A damaged file would repeat its fault for every tensor.
      if (error.kind() != Error::Kind::unsupported) {
        throw error.within(fmt::format("tensor '{}'", tensor.name));
      }
      reading_.problems.add("tensor", tensor.name, error);
    }
  }
}

// Nodes should come after those they read. One that does not waits for the name it lacks.
void GraphReader::read_nodes(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, std::vector<const NodeProto*>> waiting;
  for (const NodeProto& next : nodes) {
    for (std::vector<const NodeProto*> ready{&next}; !ready.empty();) {
      const NodeProto& node = *ready.back();
      ready.pop_back();
      const auto lacking =
          std::ranges::find_if(node.inputs, [&](std::string_view name) { return !knows(name); });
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
  const auto first =
      std::ranges::min_element(waiting, {}, [](const auto& entry) { return entry.second.front(); });
  fail("{}: its input '{}' is never computed, or depends on itself",
       describe(origin_of(*first->second.front())), first->first);
}

void GraphReader::read_node(const NodeProto& node) {
  if (++reading_.nodes > kMostNodes) {
    unsupported("more than {} nodes are not supported", kMostNodes);
  }
  const OriginPtr origin = graph_.origin = origin_of(node);
  ++reading_.operator_counts[origin->op];
  Values results;
  reading_.problems.attempt(origin->op + " node", origin->name,
                            [&] { results = translate(node, *origin); });
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    Definition definition{i < results.size() ? results[i] : Value()};
    if (definition.value && depth_ == 0) {
      graph_.taps.push_back({std::string(node.outputs[i]), definition.value});
    }
    if (!definition.value && !results.empty()) definition.withheld_by = &node;
    require(definitions_.emplace(node.outputs[i], definition).second, "{}: '{}' is computed twice",
            describe(origin), node.outputs[i]);
  }
}

Values GraphReader::translate(NodeProto node, const Origin& origin) {
  bind_attributes(node);
  Values inputs;
  for (const std::string_view name : node.inputs) inputs.push_back(use(name));
  for (const FunctionProto& function : reading_.model.functions) {
    if (function.name == node.op_type && function.domain == node.domain &&
        function.overload == node.overload) {
      return call(function, node, inputs);
    }
  }

  const Translation* translation = find_translation(origin.op);
  if (translation == nullptr && !is_default_domain(node.domain)) {
    unsupported("the operator is not supported");
  }
  if (translation == nullptr) unsupported("the operator (opset {}) is not supported", opset_);
  require(opset_ != 0 || !is_default_domain(node.domain), "the model names no opset for it");
  NodeReader reader(node, std::move(inputs), *this);
  Values results = (*translation)(reader);
  for (const std::string_view name : reader.unread_attributes()) {
    reading_.problems.add(
        origin.op + " node", origin.name,
        Error(Error::Kind::unsupported, fmt::format("attribute {} is not supported", name)));
  }
  return results;
}

Values GraphReader::call(const FunctionProto& function, const NodeProto& node,
                         const Values& inputs) {
  if (depth_ >= kMaxNesting) unsupported("nesting deeper than {} is not supported", kMaxNesting);
  GraphReader inner(reading_, graph_);
  inner.opset_ = function.opset != 0 ? function.opset : opset_;
  inner.depth_ = depth_ + 1;
  inner.arguments_ = node.attributes;
  inner.arguments_.insert(inner.arguments_.end(), function.defaults.begin(),
                          function.defaults.end());
  for (std::size_t i = 0; i < function.inputs.size(); ++i) {
    const Value input = i < inputs.size() ? inputs[i] : Value();
    inner.definitions_[function.inputs[i]] = {input, nullptr, !input};
  }
  inner.read_nodes(function.nodes);
  Values results;
  for (const std::string_view name : function.outputs) results.push_back(inner.use(name));
  return results;
}

void GraphReader::bind_attributes(NodeProto& node) const {
  for (AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) continue;
    const auto argument = std::ranges::find(arguments_, attribute.reference, &AttributeProto::name);
    if (argument == arguments_.end()) continue;
    const std::string_view name = attribute.name;
    attribute = *argument;
    attribute.name = name;
  }
  std::erase_if(node.attributes,
                [](const AttributeProto& attribute) { return !attribute.reference.empty(); });
}

}  // namespace bitmill::onnx
