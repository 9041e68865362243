#include "formats/blueoil/importer.h"
#include <algorithm>
#include <charconv>
#include <set>
#include "core/file.h"
#include "formats/blueoil/node.h"
#include "formats/problems.h"

namespace bitmill::blueoil {
namespace {

using wire::Wire;

/// "name" or "name:k", the k-th result.
struct Port {
  explicit Port(std::string_view text) : node(text.substr(0, text.rfind(':'))) {
    if (node.size() < text.size()) {
      std::from_chars(text.begin() + node.size() + 1, text.end(), index);
    }
  }

  std::string_view node;
  std::size_t index = 0;
};

class GraphReader {
 public:
  explicit GraphReader(std::string_view bytes) {
    const wire::Reader file(bytes.data(), bytes.size());
    for (wire::Reader reader = file; reader.next(1, Wire::length_delimited);) {
      NodeDef node = NodeDef::parse(reader.get_message());
      std::erase_if(node.inputs, [](std::string_view input) {
        return input.starts_with('^');
      });  // Those only order the nodes.
      require(numbers_.emplace(node.name, nodes_.size()).second, "there are two nodes '{}'",
              node.name);
      nodes_.push_back(std::move(node));
    }
    for (wire::Reader library = wire::find_message(file, 2).value_or(wire::Reader());
         library.next(1, Wire::length_delimited);) {
      wire::Reader function = library.get_message();
      std::vector<NodeDef>& body =
          bodies_[wire::find_text(wire::find_message(function, 1).value_or(wire::Reader()), 1)];
      while (function.next(3, Wire::length_delimited)) {
        body.push_back(NodeDef::parse(function.get_message()));
      }
    }
    require(!nodes_.empty(), "not a TensorFlow graph, or cut short");
    results_.resize(nodes_.size());
  }

  ImportedModel read() && {
    for (const std::size_t number : output_nodes()) {
      read_with_inputs(number);
      graph_.outputs.push_back(results_[number].empty() ? graph_.stand_in() : results_[number][0]);
      model_.outputs.push_back({std::string(nodes_[number].name),
                                node_at(number, {}).dtype("T", DType::f32), std::nullopt});
    }
    problems_.throw_if_any();
    require(!model_.outputs.empty(), "the model has no outputs");
    model_.runs_by_sample = true;
    return std::move(model_);
  }

 private:
  /// The one called "output"; or else those that nothing reads.
  std::vector<std::size_t> output_nodes() const {
    if (numbers_.contains("output")) return {numbers_.at("output")};
    std::set<std::string_view> read;
    for (const NodeDef& node : nodes_) {
      for (const std::string_view input : node.inputs) read.insert(Port(input).node);
    }
    std::vector<std::size_t> outputs;
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (!read.contains(nodes_[i].name) && !nodes_[i].inputs.empty()) outputs.push_back(i);
    }
    return outputs;
  }

  Node node_at(std::size_t number, Values inputs) {
    const NodeDef& def = nodes_[number];
    return {def, std::move(inputs), graph_,
            bodies_.contains(def.op) ? bodies_[def.op] : std::vector<NodeDef>()};
  }

  std::size_t source_of(const NodeDef& reader, std::string_view input) const {
    const auto found = numbers_.find(Port(input).node);
    require(found != numbers_.end(), "node '{}': its input '{}' is never computed", reader.name,
            input);
    return found->second;
  }

  /// Nodes may come in any order.
  void read_with_inputs(std::size_t first) {
    for (std::vector<std::size_t> path{first}; !path.empty();) {
      const NodeDef& def = nodes_[path.back()];
      require(path.size() <= nodes_.size(), "node '{}' depends on itself", def.name);
      const auto unread = std::ranges::find_if(def.inputs, [&](std::string_view input) {
        return !done_.contains(source_of(def, input));
      });
      if (unread != def.inputs.end()) {
        path.push_back(source_of(def, *unread));
        continue;
      }
      if (done_.insert(path.back()).second) read_node(path.back());
      path.pop_back();
    }
  }

  void read_node(std::size_t number) {
    const NodeDef& def = nodes_[number];
    graph_.origin = std::make_shared<Origin>(Origin{std::string(def.name), std::string(def.op)});
    ++model_.operator_counts[graph_.origin->op];
    problems_.attempt(graph_.origin->op + " node", def.name,
                      [&] { results_[number] = translate(number); });
    if (!results_[number].empty()) {
      graph_.taps.push_back({std::string(def.name), results_[number][0]});
    }
  }

  Values translate(std::size_t number) {
    const NodeDef& def = nodes_[number];
    Values inputs;
    for (const std::string_view input : def.inputs) inputs.push_back(value_of(def, input));
    if (def.op == "Placeholder") {
      const auto shape = def.attributes.contains("shape")
                             ? wire::find_message(def.attributes.at("shape"), 7)
                             : std::nullopt;
      model_.inputs.push_back({std::string(def.name),
                               node_at(number, {}).dtype("dtype", DType::f32),
                               shape ? parse_shape(*shape) : std::nullopt});
      return {graph_.input()};
    }
    if (!translations().contains(def.op)) unsupported("the operator is not supported");
    if (const std::optional<Values> direct = without_unique(def)) inputs = *direct;
    return translations().at(def.op)(node_at(number, inputs));
  }

  Value value_of(const NodeDef& reader, std::string_view input) {
    const Values& results = results_[source_of(reader, input)];
    if (results.empty()) return graph_.stand_in();
    if (Port(input).index >= results.size()) unsupported("its input '{}' is not supported", input);
    return results[Port(input).index];
  }

  /// An embedding looks up each distinct index once, and then spreads the rows. That is one lookup.
  std::optional<Values> without_unique(const NodeDef& outer) {
    const auto is_lookup = [&](const NodeDef& node) {
      return node.op.starts_with("Gather") && node.inputs.size() >= 2 &&
             (node.inputs.size() == 2 || as_scalar(value_of(node, node.inputs[2])) == 0);
    };
    if (!is_lookup(outer)) return std::nullopt;
    const NodeDef* inner = &nodes_[source_of(outer, outer.inputs[0])];
    while (inner->op == "Identity" && inner->inputs.size() == 1) {
      inner = &nodes_[source_of(*inner, inner->inputs[0])];
    }
    const NodeDef& unique = nodes_[source_of(outer, outer.inputs[1])];
    if (!is_lookup(*inner) || unique.op != "Unique" || unique.inputs.empty() ||
        Port(outer.inputs[1]).index != 1 || Port(inner->inputs[1]).node != unique.name ||
        Port(inner->inputs[1]).index != 0) {
      return std::nullopt;
    }
    return Values{value_of(*inner, inner->inputs[0]), value_of(unique, unique.inputs[0])};
  }

  ImportedModel model_;
  Graph& graph_ = *model_.source.graph;
  std::vector<NodeDef> nodes_;
  std::map<std::string_view, std::size_t> numbers_;
  std::map<std::string_view, std::vector<NodeDef>> bodies_;
  std::vector<Values> results_;  ///< Empty for a node with a problem.
  std::set<std::size_t> done_;
  Problems problems_;
};

}  // namespace

ImportedModel import_model(const std::filesystem::path& path) {
  const File::Mapping file = File(path).map();
  try {
    return GraphReader(file.bytes).read();
  } catch (const protozero::exception&) {
    fail("not a TensorFlow graph, or cut short");
  }
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names{"Placeholder"};
  for (const auto& entry : translations()) names.emplace_back(entry.first);
  std::ranges::sort(names);
  return names;
}

}  // namespace bitmill::blueoil
