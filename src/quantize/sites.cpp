#include "quantize/sites.h"
#include <algorithm>
#include <map>
#include <unordered_map>
#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/notation.h"
#include "ops/product.h"
#include "ops/quantization.h"
#include "ops/shaping.h"
#include "rewrite/quantized_form.h"

namespace bitmill {
namespace {

/// A smaller table is not worth its error.
constexpr Index kLeastEmbeddings = Index{1} << 18;

bool is_float_weights(Value x) {
  return x && x.constant() && x.size() > 0 && is_float(x.dtype()) && x.dtype() != DType::f64 &&
         !quantized_form(x);
}

std::optional<Filters> filters_of(const Node& node) {
  if (node.inputs.size() != 2 || !is_float_weights(node.inputs[1])) return std::nullopt;
  const Value weights = node.inputs[1];
  if (const auto* plain = node.op.as<Convolution>(); plain != nullptr && weights.rank() > 2 &&
                                                     plain->groups > 0 &&
                                                     weights.shape()[0] % plain->groups == 0) {
    return Filters(weights, plain->groups, 1);
  }
  if (const auto* grouped = node.op.as<GroupedConvolution>();
      grouped != nullptr && !grouped->transposed && weights.rank() > 3) {
    return Filters(weights, weights.shape()[0], 2);
  }
  const bool is_product = node.op.as<MatMul>() != nullptr || node.op.as<Dot>() != nullptr;
  return is_product && weights.rank() == 2 ? std::optional(Filters(weights, 1, 0)) : std::nullopt;
}

bool is_lookup(const Node& node) {
  return node.op == Gather{0} && is_float_weights(node.inputs[0]) && node.inputs[0].rank() == 2 &&
         node.inputs[0].size() >= kLeastEmbeddings;
}

bool has_moved_channels(Value x) { return x.node().op == MoveAxis{1, -1}; }

/// The tensor as the model's file has it.
Value unmoved(Value x) { return has_moved_channels(x) ? x.node().inputs[0] : x; }

Source with_same_inputs(const Source& source) {
  Source copy{.decides_shapes = source.decides_shapes};
  while (copy.graph->inputs().size() < source.graph->inputs().size()) copy.graph->input();
  return copy;
}

/// Copies a graph node by node, and quantizes on the way.
class Rebuilder {
 public:
  Rebuilder(const Graph& from, Graph& to) : from_(from), to_(to), copies_(from) {
    for (std::size_t i = 0; i < from.inputs().size(); ++i) {
      copies_[from.inputs()[i]] = to.inputs()[i];
    }
  }

  void add(const Site& site, const Scheme& scheme) {
    for (std::size_t i = 0; i < site.layers.size(); ++i) {
      layers_[site.layers[i].node] = {&site, &scheme, &scheme.layers[i]};
    }
    for (const Node* node : site.residuals) residuals_.emplace(node, Task{&site, &scheme, nullptr});
  }

  void run() {
    for (Node* node : from_.schedule()) {
      if (node->op.as<Input>() != nullptr) continue;
      to_.origin = node->origin;
      const Values results = layers_.contains(node) ? Values{quantized_layer(*node, layers_[node])}
                                                    : to_.copy(*node, inputs_of(*node));
      for (int i = 0; const Value result : results) copies_[node->result(i++)] = result;
    }
    for (const Value output : from_.outputs) to_.outputs.push_back(copies_[output]);
    for (const Tap& tap : from_.taps) {
      if (copies_[tap.value]) to_.taps.push_back({tap.name, copies_[tap.value]});
    }
  }

 private:
  struct Task {
    const Site* site;
    const Scheme* scheme;
    const Scheme::Layer* layer;
  };

  static bool is_half(const Site& site) {
    return site.layers[0].node->inputs[site.input ? 1 : 0].dtype() != DType::f32;
  }

  /// The site's input, with channels last, after it has been rounded to codes.
  Value rounded_input(const Task& task) {
    Value x = copies_[unmoved(task.site->input)];
    if (has_moved_channels(task.site->input)) x = channels_last(x);
    if (is_half(*task.site)) x = convert(x, DType::f32);
    const Value zero = to_.constant(Tensor::of<std::uint8_t>({}, {task.scheme->zero}));
    const Value codes = make(RoundToGrid{}, {x * to_.constant(task.scheme->to_steps), zero});
    return convert(centred(codes, zero), DType::f32) *
           to_.constant(Tensor::of<float>({}, {task.scheme->scale}));
  }

  Values inputs_of(const Node& node) {
    Values inputs;
    for (const Value input : node.inputs) {
      Value& x = inputs.emplace_back(input ? copies_[input] : input);
      for (auto [entry, end] = residuals_.equal_range(&node); entry != end; ++entry) {
        const Value read = entry->second.site->input;
        if (input != unmoved(read)) continue;
        const Value rounded = has_moved_channels(read)
                                  ? channels_first(rounded_input(entry->second))
                                  : rounded_input(entry->second);
        x = in_own_type(rounded, *entry->second.site);
      }
    }
    return inputs;
  }

  Value quantized_layer(const Node& node, const Task& task) {
    const Value weights =
        convert(to_.constant(task.layer->codes), DType::f32) * to_.constant(task.layer->scales);
    Value y = make(node.op, task.site->input ? Values{rounded_input(task), weights}
                                             : Values{weights, copies_[node.inputs[1]]});
    if (task.layer->correction) y = y + to_.constant(task.layer->correction);
    return in_own_type(y, *task.site);
  }

  static Value in_own_type(Value y, const Site& site) {
    return is_half(site)
               ? make(Convert{site.layers[0].node->inputs[site.input ? 1 : 0].dtype(), true}, {y})
               : y;
  }

  const Graph& from_;
  Graph& to_;
  ValueMap<Value> copies_;
  std::unordered_map<const Node*, Task> layers_;
  std::multimap<const Node*, Task> residuals_;
};

}  // namespace

Filters::Filters(Value weights, Index groups, Index filter_axes)
    : weights_(weights),
      groups_(groups),
      filter_axes_(filter_axes),
      count_(filter_axes == 0 ? shape().back() : shape().first(filter_axes).product()),
      channels_(shape()[filter_axes] * groups) {}

Shape Filters::per_filter() const {
  return filter_axes_ == 0
             ? Shape{count_}
             : shape().first(filter_axes_) + Shape::filled(shape().size() - filter_axes_, 1);
}

Tensor Filters::load() const { return convert(weights_.constant()->load(), DType::f32); }

std::string Site::name() const {
  std::string names;
  for (const Layer& layer : layers) {
    names += (names.empty() ? "" : ", ") + (layer.node->origin ? layer.node->origin->name : "?");
  }
  return names;
}

std::vector<Site> find_sites(const Graph& graph) {
  const std::vector<Node*> schedule = graph.schedule();
  std::vector<Site> sites;
  std::map<std::pair<int, bool>, std::size_t> site_of;
  for (Node* node : schedule) {
    if (is_lookup(*node)) {
      sites.push_back({{}, {{node, Filters(node->inputs[0], 1, 1)}}});
    } else if (const std::optional<Filters> filters = filters_of(*node)) {
      const Value x = node->inputs[0];
      const auto [entry, is_new] =
          site_of.try_emplace({unmoved(x).id(), has_moved_channels(x)}, sites.size());
      if (is_new) sites.push_back({x});
      sites[entry->second].layers.push_back({node, *filters});
    }
  }
  for (Node* node : schedule) {
    if (node->op != Elementwise::of<fn::Add>()) continue;
    for (const Value x : node->inputs) {
      for (const bool is_moved : {false, true}) {
        const auto entry = site_of.find({x.id(), is_moved});
        if (entry != site_of.end() && sites[entry->second].layers[0].filters.shape().size() > 2) {
          sites[entry->second].residuals.push_back(node);
        }
      }
    }
  }
  return sites;
}

Source with_schemes(const Source& source, std::span<const Site> sites,
                    std::span<const Scheme* const> schemes) {
  Source copy = with_same_inputs(source);
  Rebuilder rebuilder(*source.graph, *copy.graph);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    if (schemes[i] != nullptr) rebuilder.add(sites[i], *schemes[i]);
  }
  rebuilder.run();
  return copy;
}

Source with_probes(const Source& source, std::span<const Site> sites) {
  Source copy = with_same_inputs(source);
  Values inputs;
  for (const Site& site : sites) {
    if (site.input) inputs.push_back(site.input);
  }
  for (const Value input :
       instantiate(*source.graph, copy.graph->inputs(), *copy.graph, inputs, {})) {
    copy.graph->outputs.push_back(convert(input, DType::f32));
  }
  return copy;
}

}  // namespace bitmill
