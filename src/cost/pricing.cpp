#include "cost/pricing.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/arithmetic.h"
#include "cost/file_node.h"
#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/selection.h"
#include "ops/suppression.h"

namespace bitmill {
namespace {

struct Unbounded {
  std::string because;
};

/// File nodes in the order in which they are first asked for.
class FileNodes {
 public:
  FileNode& operator[](const OriginPtr& origin) {
    const auto [entry, is_new] = places_.try_emplace(origin.get(), list.size());
    if (is_new) list.push_back({origin});
    return list[entry->second];
  }

  std::deque<FileNode> list;

 private:
  std::unordered_map<const Origin*, std::size_t> places_;
};

/// Of the constant, and of those that it is made from.
Index largest_bytes_in(const Constant& constant) {
  Index most = constant.type().bytes();
  for (const ConstantPtr& input :
       constant.recipe() ? constant.recipe()->inputs : std::vector<ConstantPtr>()) {
    if (input) most = std::max(most, largest_bytes_in(*input));
  }
  return most;
}

/// The largest results that an operator may make for itself; or none, if that is not known.
std::vector<TensorType> largest_results(const Op& op, const Values& x) {
  if (op.as<NonZero>() != nullptr) return {{DType::i64, {x[0].rank(), x[0].size()}}};
  if (op.as<DistinctRows>() != nullptr) return {3, {DType::i64, x[0].shape().first(1)}};
  if (op.as<NonMaxSuppression>() != nullptr && x[1].rank() == 3) {
    const Shape& scores = x[1].shape();
    const auto most = narrow<Index>(as_scalar(x[2]).value_or(HUGE_VAL));
    const Index rows = scores[0] * scores[1] * std::clamp<Index>(most, 0, scores[2]);
    return {{DType::i64, {rows, 3}}, {DType::f32, {rows}}};
  }
  if (op.as<MulticlassSuppression>() != nullptr) {
    const Index samples = x.size() > 2 && x[2] ? x[2].size() : with_rank(x[0].shape(), 1)[0];
    return {
        {DType::f32, {x[1].size(), 6}}, {DType::i64, {x[1].size(), 1}}, {DType::i64, {samples}}};
  }
  return {};
}

/// Types a graph node by node. What cannot be typed gets stand-ins that are at least as large.
class Pricer {
 public:
  Pricer(Graph& typed, Price& price) : typed_(typed), price_(price) {}

  /// Returns the outputs.
  Values walk(const Graph& graph, std::span<const Value> arguments) {
    ValueMap<Value> copies(graph);
    for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
      copies[graph.inputs()[i]] = arguments[i];
    }
    ValueMap<char> is_output(graph);
    const auto hand_out = [&](Value x) {
      if (!x.node().is_leaf() && std::exchange(is_output[x], 1) == 0) {
        nodes_[x.node().origin].outputs.push_back(copies[x]);
      }
    };
    for (Node* node : graph.schedule()) {
      if (node->op.as<Input>() != nullptr) continue;
      Values inputs;
      for (const Value x : node->inputs) {
        inputs.push_back(x ? copies[x] : x);
        if (x && x.node().origin != node->origin) hand_out(x);
      }
      for (int i = 0; const Value result : copy(*node, inputs)) copies[node->result(i++)] = result;
    }
    Values outputs;
    for (const Value x : graph.outputs) {
      hand_out(x);
      outputs.push_back(copies[x]);
    }
    for (const FileNode& node : nodes_.list) {
      Cost::Node share = node.price();
      const Cost& inner = bodies_[node.origin.get()];
      share.iops = saturating_sum(share.iops, inner.iops);
      share.cvm_ops = saturating_sum(share.cvm_ops, inner.cvm_ops);
      add(price_.cost, share);
    }
    return outputs;
  }

 private:
  Values copy(const Node& node, const Values& inputs) {
    if (node.constant) {
      price_.largest_bytes = std::max(price_.largest_bytes, largest_bytes_in(*node.constant));
    }
    if (node.is_leaf()) return typed_.copy(node, inputs);
    if (node.op.as<If>() != nullptr) return branch(node, inputs);
    if (node.op.as<Loop>() != nullptr) return loop(node, inputs);
    const std::size_t first = typed_.nodes().size();
    Values results = typed_.copy(node, inputs);
    for (std::size_t i = first; i < typed_.nodes().size(); ++i) {
      Node& part = typed_.nodes()[i];
      nodes_[node.origin].parts.push_back(&part);
      for (const TensorType& type : part.types) {
        price_.largest_bytes = std::max(price_.largest_bytes, type.bytes());
      }
    }
    if (std::ranges::all_of(results, &Value::is_typed)) return results;
    if (node.op.as<Choose>() != nullptr) return {larger(node, inputs[0], inputs[1])};
    const std::vector<TensorType> types = largest_results(node.op, inputs);
    if (types.empty()) give_up(node, "the size of its result depends on values");
    for (std::size_t i = 0; i < types.size(); ++i) results[i] = stand_in(types[i]);
    return results;
  }

  [[noreturn]] static void give_up(const Node& node, std::string_view because) {
    throw Unbounded{fmt::format("{}: {}", describe(node.origin), because)};
  }

  Value stand_in(const TensorType& type) {
    price_.largest_bytes = std::max(price_.largest_bytes, type.bytes());
    return typed_.input(type);
  }

  Value larger(const Node& node, Value a, Value b) {
    if (a.rank() != b.rank()) give_up(node, "the rank of its result depends on values");
    Shape shape = a.shape();
    for (Index axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = std::max(shape[axis], b.shape()[axis]);
    }
    return stand_in({a.dtype(), shape});
  }

  Values body(const SourcePtr& source, std::span<const Value> arguments, Cost& cost) {
    Price price{.largest_bytes = price_.largest_bytes};
    Values results = Pricer(typed_, price).walk(*source->graph, arguments);
    price_.largest_bytes = price.largest_bytes;
    cost = price.cost;
    return results;
  }

  Values branch(const Node& node, std::span<const Value> inputs) {
    const If& op = *node.op.as<If>();
    const auto side = [&](bool is_yes, Cost& cost) {
      return body(is_yes ? op.yes : op.no,
                  inputs.subspan(is_yes ? 0 : op.yes->graph->inputs().size()), cost);
    };
    Cost& cost = bodies_[node.origin.get()];
    if (const auto condition = as_scalar(inputs.back())) return side(*condition != 0, cost);
    Cost other;
    Values results = side(true, cost);
    for (std::size_t i = 0; const Value result : side(false, other)) {
      results[i] = larger(node, results[i], result);
      ++i;
    }
    cost = {std::max(cost.iops, other.iops), std::max(cost.cvm_ops, other.cvm_ops)};
    return results;
  }

  Values loop(const Node& node, Values inputs) {
    const Loop& op = *node.op.as<Loop>();
    const Index limit = inputs[0].constant() ? std::max<Index>(to_integer(inputs[0]), 0) : kNoLimit;
    if (limit == kNoLimit) give_up(node, "it has no fixed bound");
    inputs[0] = stand_in({DType::i64, {}});
    for (Value& x : std::span(inputs).subspan(1, 1 + op.carried)) x = stand_in(x.type());
    Cost once;
    Values results = body(op.body, inputs, once);
    results.erase(results.begin());
    for (int i = 0; Value & result : results) {
      const bool is_carried = i < op.carried;
      if (is_carried && result.type() != inputs[2 + i++].type()) {
        give_up(node, "what it carries changes shape");
      }
      result =
          stand_in({result.dtype(), is_carried ? result.shape() : Shape{limit} + result.shape()});
    }
    // Even an empty body takes a turn.
    bodies_[node.origin.get()] = {saturating_product(std::max<Index>(once.iops, 1), limit),
                                  saturating_product(std::max<Index>(once.cvm_ops, 1), limit)};
    return results;
  }

  Graph& typed_;
  Price& price_;
  FileNodes nodes_;
  std::unordered_map<const Origin*, Cost> bodies_;
};

}  // namespace

std::vector<Cost::Node> price_constants(Graph& graph) {
  std::unordered_set<const Origin*> unfolded;
  for (const Node& node : graph.nodes()) {
    if (!node.constant) unfolded.insert(node.origin.get());
  }
  Index parameters = 0;
  FileNodes folded;
  for (Node& node : graph.nodes()) {
    if (node.constant && !node.origin) {
      parameters = saturating_sum(parameters, node.result().size());
    }
    if (!node.origin || unfolded.contains(node.origin.get())) continue;
    folded[node.origin].parts.push_back(&node);
    folded[node.origin].outputs = {node.result()};
  }
  std::vector<Cost::Node> shares;
  if (parameters > 0) {
    shares.push_back(charge("parameters", "variable", Weight::of("variable"), parameters));
  }
  for (const FileNode& node : folded.list) shares.push_back(node.price());
  return shares;
}

Price price_nodes(const Source& source, std::span<const Tensor> inputs) {
  Graph typed;
  const Values arguments = arguments_for(source, inputs, typed);
  const auto given = typed.inputs().size();
  Price price;
  try {
    Pricer(typed, price).walk(*source.graph, arguments);
  } catch (const Unbounded& unbounded) {
    price.cost.unbounded_because = unbounded.because;
  } catch (const Error& error) {
    if (typed.inputs().size() == given) throw;
    price.cost.unbounded_because =
        fmt::format("with the largest shapes that values may give, {}", error.what());
  }
  return price;
}

}  // namespace bitmill
