// OpenVINO's operators with bodies or state.
#include "formats/openvino/operators.h"
#include "ops/control.h"
#include "ops/random.h"
#include "ops/shuffles.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

/// An <input> or an <output> of a port map.
struct Binding {
  Index port;         ///< Of the layer; negative if it has a `purpose` instead.
  std::size_t inner;  ///< Which of the body's inputs or outputs.
  pugi::xml_node element;

  bool has_axis() const { return !element.attribute("axis").empty(); }
  Index number(const char* name, Index fallback) const {
    return element.attribute(name).as_llong(fallback);
  }
};

std::size_t place_of(const std::vector<std::string>& ids, const pugi::xml_attribute& id) {
  const auto found = std::ranges::find(ids, id.value());
  require(found != ids.end(), "its body has no Parameter or Result {}", id.value());
  return found - ids.begin();
}

/// In the order of the layer's ports.
std::vector<Binding> bindings(const pugi::xml_node& map, const char* side,
                              const std::vector<std::string>& ids) {
  std::vector<Binding> all;
  for (const pugi::xml_node& element : map.children(side)) {
    all.push_back({element.attribute("external_port_id").as_llong(-1),
                   place_of(ids, element.attribute("internal_layer_id")), element});
  }
  std::ranges::stable_sort(all, {}, &Binding::port);
  return all;
}

void require_bound(const Values& arguments) {
  require(std::ranges::count(arguments, Value()) == 0, "a Parameter of its body gets no value");
}

/// Gives the body the outputs of the layer, and returns it with its arguments.
std::pair<SourcePtr, Values> branch(L layer, const char* name, const char* map) {
  const Body body = layer.body(name);
  Values arguments(body.inputs.size());
  for (const Binding& input : bindings(layer.child(map), "input", body.input_ids)) {
    arguments[input.inner] = layer.input(input.port);
  }
  require_bound(arguments);
  Values outputs;
  for (const Binding& output : bindings(layer.child(map), "output", body.output_ids)) {
    outputs.push_back(body.source->graph->outputs[output.inner]);
  }
  require(!outputs.empty() && std::ssize(outputs) == layer.output_count(),
          "{} does not give every output", name);
  body.source->graph->outputs = outputs;
  return {body.source, arguments};
}

Values if_operator(L layer) {
  const auto [yes, yes_arguments] = branch(layer, "then_body", "then_port_map");
  const auto [no, no_arguments] = branch(layer, "else_body", "else_port_map");
  return layer.graph.add(If{yes, no}, joined(joined(yes_arguments, no_arguments),
                                             {convert(layer.input(), DType::boolean)}));
}

/// Wraps a body in the form that our Loop wants.
class LoopBuilder {
 public:
  LoopBuilder(L layer, Value limit)
      : layer_(layer),
        body_(layer.body("body")),
        limit_(limit),
        inputs_(bindings(layer.child("port_map"), "input", body_.input_ids)),
        outputs_(bindings(layer.child("port_map"), "output", body_.output_ids)),
        arguments_(body_.inputs.size()) {
    step_->graph->origin = layer.graph.origin;
  }

  Values build(Value first_condition) && {
    Graph& graph = *step_->graph;
    const Value iteration = graph.input();
    Value condition = graph.input();
    bind_carried();
    bind_others(iteration);
    require_bound(arguments_);
    const Values results = instantiate(*body_.source->graph, arguments_, graph);

    Loop op{step_, static_cast<int>(carried_.size())};
    Values stacked;
    for (const Binding& output : outputs_) {
      if (output.port < 0) condition = convert(results[output.inner], DType::boolean);
      if (!output.has_axis()) continue;
      stacked.push_back(results[output.inner]);
      op.empty_stacks.push_back(nothing_like(body_.outputs[output.inner]));
    }
    graph.outputs = {condition};
    for (const std::size_t source : carried_) graph.outputs.push_back(results[source]);
    graph.outputs = joined(graph.outputs, stacked);
    require(op.result_count() > 0, "it has no outputs");
    return collect(layer_.graph.add(op, joined({limit_, first_condition}, operands_)));
  }

 private:
  static TensorType nothing_like(const TensorInfo& info) {
    Shape shape = Shape{0} + info.shape.value_or(Shape());
    std::ranges::replace(shape, TensorInfo::kDynamic, 0);
    return {info.dtype, shape};
  }

  Value take(Value operand) {
    operands_.push_back(operand);
    return step_->graph->input();
  }

  /// What goes along back edges, and also what is wanted after the last iteration.
  void bind_carried() {
    for (const pugi::xml_node& edge : layer_.child("back_edges").children("edge")) {
      const auto input = std::ranges::find_if(inputs_, [&](const Binding& b) {
        return b.port >= 0 && b.inner == place_of(body_.input_ids, edge.attribute("to-layer"));
      });
      require(input != inputs_.end(), "a back edge has no first value");
      arguments_[input->inner] = take(layer_.input(input->port));
      carried_.push_back(place_of(body_.output_ids, edge.attribute("from-layer")));
    }
    for (const Binding& output : outputs_) {
      if (output.port < 0 || output.has_axis() || std::ranges::count(carried_, output.inner) > 0) {
        continue;
      }
      take(layer_.graph.constant(Tensor({body_.outputs[output.inner].dtype, {0}})));
      carried_.push_back(output.inner);
    }
  }

  void bind_others(Value iteration) {
    for (const Binding& input : inputs_) {
      Value& argument = arguments_[input.inner];
      if (input.port < 0) {
        const TensorInfo& info = body_.inputs[input.inner];
        argument =
            convert(reshaped(iteration, std::vector<Index>(info.shape.value_or(Shape()).size(), 1)),
                    info.dtype);
      } else if (!argument) {
        argument = input.has_axis() ? slice_at(input, iteration) : take(layer_.input(input.port));
      }
    }
  }

  /// The end is included. A gather, unlike a slice, needs no new plan for each iteration.
  Value slice_at(const Binding& input, Value iteration) {
    const Value x = layer_.input(input.port);
    const Index axis = input.number("axis", 0);
    const Index stride = input.number("stride", 1);
    const Index part = input.number("part_size", 1);
    require(stride != 0 && part > 0, "it cannot take parts of {} in steps of {}", part, stride);
    const auto place = [&](Index given) {
      return extents(x, {axis}) * (given < 0 ? 1 : 0) + given;
    };
    const Value start = place(input.number("start", 0));
    limit_ = minimum(
        limit_,
        (absolute(place(input.number("end", -1)) - start) + 1 - part) / std::abs(stride) + 1);
    const Value first_part =
        start + up_to(literal(start, static_cast<double>(part))) - (stride < 0 ? part - 1 : 0);
    const Value whole = take(x);
    return gather(whole, axis, take(first_part) + iteration * stride);
  }

  Values collect(const Values& results) const {
    Values outputs;
    for (std::size_t stack = carried_.size(); const Binding& output : outputs_) {
      if (output.has_axis()) {
        Value layers = results[stack++];
        if (output.number("stride", 1) < 0) {
          layers = make(Reverse{}, {layers, integers(layers, {0})});
        }
        outputs.push_back(make(JoinLayers{output.number("axis", 0)}, {layers}));
      } else if (output.port >= 0) {
        outputs.push_back(results[std::ranges::find(carried_, output.inner) - carried_.begin()]);
      }
    }
    return outputs;
  }

  L layer_;
  Body body_;
  Value limit_;
  std::vector<Binding> inputs_;
  std::vector<Binding> outputs_;
  std::shared_ptr<Source> step_ = std::make_shared<Source>();
  Values arguments_;                  ///< Of the body, inside the step.
  Values operands_;                   ///< Of the Loop, after its first two.
  std::vector<std::size_t> carried_;  ///< For each, the body's output that is its next value.
};

Value forever(L layer) { return scalar(layer.graph, std::numeric_limits<Index>::max()); }

Values loop(L layer) {
  const Value count = as_index(layer.input());
  return LoopBuilder(layer, where(less(count, 0), forever(layer), count))
      .build(convert(layer.input(1), DType::boolean));
}

Values tensor_iterator(L layer) {
  const bool slices =
      !layer.child("port_map")
           .find_child([](const pugi::xml_node& n) {
             return n.name() == std::string_view("input") && !n.attribute("axis").empty();
           })
           .empty();
  return LoopBuilder(layer, slices ? forever(layer) : scalar(layer.graph, Index{1}))
      .build(scalar(layer.graph, true));
}

Value read_value(L layer) {
  Value initial = layer.optional_input(0);
  if (!initial) {
    Shape shape = layer.shape("variable_shape").value_or(Shape{0});
    std::ranges::replace(shape, TensorInfo::kDynamic, 0);
    initial = broadcast(convert(scalar(layer.graph, 0), layer.dtype("variable_type")), shape);
  }
  return layer.memory().read(std::string(layer.text("variable_id")), initial);
}

Value assign(L layer) {
  layer.memory().assign(std::string(layer.text("variable_id")), layer.input());
  return layer.input();
}

Value random_uniform(L layer) {
  layer.choice<bool>("alignment", {{"tensorflow", true}});
  const auto bound = [&](std::size_t index) {
    return convert(layer.input(index), layer.dtype("output_type"));
  };
  return make(RandomUniform{layer.seed("global_seed"), layer.seed("op_seed")},
              {layer.memory().run_number(), bound(1), bound(2), layer.input()});
}

}  // namespace

Translations control_operators() {
  return {
      {"Assign", assign},
      {"If", if_operator},
      {"Loop", loop},
      {"RandomUniform", random_uniform},
      {"ReadValue", read_value},
      {"TensorIterator", tensor_iterator},
  };
}

}  // namespace bitmill::openvino
