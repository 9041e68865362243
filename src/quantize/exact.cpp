#include "quantize/exact.h"

#include <map>

#include "ops/codes.h"
#include "ops/convolution.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/selection.h"
#include "quantize/fixed_functions.h"
#include "rewrite/rewrite.h"

namespace bitmill {
namespace {

template <class... F>
bool is(const Op& op) {
  return ((op == Elementwise::of<F>()) || ...);
}

/// The numbers of a finite constant that varies along the last axis at most.
std::optional<PerChannel> by_channel(Value x, Value y) {
  if (!x.constant() || with_rank(x.shape(), 1).back() != x.size() || x.rank() > y.rank()) return {};
  const std::vector<double> numbers = to_reals(x);
  const bool is_finite =
      std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
  return is_finite ? std::optional(PerChannel(numbers)) : std::nullopt;
}

PerChannel numbers_in(const ConstantPtr& constant) {
  const Tensor numbers = convert(constant->load(), DType::f64);
  return PerChannel(std::vector(numbers.data<double>(), numbers.data<double>() + numbers.size()));
}

Grid grid_of(const Scheme& scheme) { return {1 / numbers_in(scheme.to_steps), scheme.zero}; }

/// Gives each float value of a graph a fixed-point twin in another, and copies the rest.
class Converter {
 public:
  Converter(const Graph& from, const Extremes& extremes)
      : from_(from),
        extremes_(extremes),
        uses_(count_uses(from, from.schedule())),
        copies_(from),
        twins_(from) {
    for (const Value input : from.inputs()) copies_[input] = to_.input(input.type());
  }

  void add(const Site& site, const Scheme& scheme) {
    for (std::size_t i = 0; site.input && i < site.layers.size(); ++i) {
      layers_[site.layers[i].node] = {&scheme, &scheme.layers[i]};
    }
    for (const Node* node : site.residuals) residuals_[{node, site.input.id()}] = &scheme;
  }

  Source convert_all() {
    for (Node* node : from_.schedule()) {
      if (node->is_leaf()) continue;
      to_.origin = node->origin;
      within(describe(node->origin), [&] { convert_node(*node); });
    }
    for (const Value y : from_.outputs) {
      to_.origin = y.node().origin;
      to_.outputs.push_back(is_float(y.dtype()) ? convert(math_.to_real(twin(y)), y.dtype())
                                                : copy(y));
    }
    return as_source(to_);
  }

 private:
  double size(Value x) const { return extremes_.of(x).size(); }

  /// Of a value that is no float, or else of a float constant or input.
  Value copy(Value x) {
    if (x && !copies_[x]) copies_[x] = to_.constant(x.constant());
    return x ? copies_[x] : x;
  }

  /// Inputs and constants get 15 bits for their size.
  const Fixed& twin(Value x) {
    if (!twins_[x].whole) twins_[x] = rounded(x, step_for(size(x), x.constant() ? 15 : 14));
    return twins_[x];
  }

  Fixed rounded(Value leaf, double step) {
    const Value steps = function_of<fn::Round>(convert(copy(leaf), DType::f32) * (1 / step));
    const Value whole = clamp(convert(steps, DType::i32), -(1 << 29), 1 << 29);
    return {leaf.constant() ? to_.constant(whole.constant()->load()) : whole, step};
  }

  Value in_steps(Value x, double step) {
    return x.node().is_leaf() ? rounded(x, step).whole : math_.in_steps(twin(x), step);
  }

  /// Codes are smaller, and have kernels. So they are made before what only moves or picks them.
  Value codes(Value x, const Grid& grid, int depth = 0) {
    constexpr int kDeepest = 16;
    const Node& node = x.node();
    Values inputs = node.inputs;
    const std::size_t picked = node.op.picked_inputs(inputs.size());
    const bool is_uniform = grid.step.size() == 1;
    const bool keeps_channels = node.op.as<Pool>() != nullptr;
    if (picked > 0 && (is_uniform || keeps_channels) && depth < kDeepest &&
        (uses_[inputs[0]] == 1 || keeps_channels)) {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = i < picked ? codes(inputs[i], grid, depth + 1) : copy(inputs[i]);
      }
      return to_.copy(node, inputs)[0];
    }
    if (!node.is_leaf()) return math_.to_codes(twin(x), grid);
    return to_code(convert(copy(x), DType::f32) * math_.constant(1 / grid.step, DType::f32),
                   grid.zero);
  }

  Fixed in_bytes(Value x, const Grid& grid) { return from_codes(codes(x, grid), grid); }
  Fixed in_bytes(Value x) {
    return in_bytes(x, Grid::covering(extremes_.of(x).low, extremes_.of(x).high));
  }
  /// The kernels are fastest if the right side's zero point is in the middle.
  Grid symmetric(Value x) const { return {step_for(size(x), 0) / 127, 128}; }

  /// Within 16 bits, with room for twice its size.
  Fixed in_halves(Value x) {
    const Fixed y = math_.plain(twin(x), size(x), 14);
    return {math_.within(y.whole, 32767), y.scale};
  }

  void convert_node(Node& node) {
    const auto is_real = [](Value x) { return x && is_float(x.dtype()); };
    if (is_real(node.result())) {
      twins_[node.result()] = real_result(node);
    } else if (std::ranges::any_of(node.inputs, is_real)) {
      const bool only_compares =
          is<fn::Equal, fn::Less, fn::LessEqual>(node.op) || node.op.as<ArgExtreme>() != nullptr;
      if (!only_compares) unsupported("{} has no integer form", node.op.label());
      copies_[node.result()] = on_one_scale(node).whole;
    } else {
      Values inputs;
      for (const Value x : node.inputs) inputs.push_back(copy(x));
      for (int i = 0; const Value y : to_.copy(node, inputs)) copies_[node.result(i++)] = y;
    }
  }

  Fixed real_result(Node& node) {
    const Op& op = node.op;
    const Value x = node.inputs[0];
    if (op.as<Convert>() != nullptr) {
      if (is_float(x.dtype())) return twin(x);
      const Value whole =
          size_of(x.dtype()) < 4 ? copy(x) : math_.within(convert(copy(x), DType::i64), 1 << 30);
      return {convert(whole, DType::i32)};
    }
    if (op.as<Convolution>() != nullptr || op.as<MatMul>() != nullptr) return layer(node);
    if (op.as<Elementwise>() != nullptr) return elementwise(node);
    if (const auto* pool = op.as<Pool>()) return pooled(*pool, x);
    if (const auto* reduction = op.as<Reduce>()) return reduced(node, *reduction);
    if (const auto* norm = op.as<Normalize>()) return normalized(math_, twin(x), *norm, size(x));
    if (op.as<Softmax>() != nullptr) return softmax(math_, twin(x), size(x));
    if (const auto* attention = op.as<Attention>()) return attend(*attention, node.inputs);
    if (const auto* resample = op.as<Resample>()) {
      const Fixed pixels = in_halves(x);
      const Value weights = function_of<fn::Round>(copy(node.inputs[2]) * 2048);
      return {resample->expand(pixels.whole, copy(node.inputs[1]), weights), pixels.scale / 2048};
    }
    if (op.is_view() && twin(x).scale.size() + twin(x).offset.size() == 2) {
      Fixed moved = twin(x);
      moved.whole = make(op, {moved.whole});
      return moved;
    }
    if (op.picked_inputs(node.inputs.size()) == 0 && op.as<Select>() == nullptr &&
        op.as<TopK>() == nullptr) {
      unsupported("{} has no integer form", op.label());
    }
    return on_one_scale(node);
  }

  /// For an operator whose result is on the scale of its float inputs.
  Fixed on_one_scale(Node& node) {
    double largest = is_float(node.types[0].dtype) ? size(node.result()) : 0;
    std::vector<Fixed> operands;
    for (const Value x : node.inputs) {
      if (!is_float(x.dtype())) continue;
      largest = std::max(largest, size(x));
      const auto shared = residuals_.find({&node, x.id()});
      if (!x.node().is_leaf()) {
        operands.push_back(shared == residuals_.end() ? twin(x)
                                                      : in_bytes(x, grid_of(*shared->second)));
      }
    }
    const double step = FixedArithmetic::common_step(operands, largest);
    Values inputs;
    for (auto next = operands.begin(); const Value x : node.inputs) {
      if (!is_float(x.dtype())) {
        inputs.push_back(copy(x));
      } else {
        inputs.push_back(x.node().is_leaf() ? in_steps(x, step) : math_.in_steps(*next++, step));
      }
    }
    const Values results = to_.copy(node, inputs);
    if (results.size() > 1) copies_[node.result(1)] = results[1];
    return {results[0], step};
  }

  Fixed layer(const Node& node) {
    const auto found = layers_.find(&node);
    if (found == layers_.end()) {
      const Fixed left = in_bytes(node.inputs[0]);
      const Fixed right = in_bytes(node.inputs[1], symmetric(node.inputs[1]));
      return {make(node.op, {left.whole, right.whole}), left.scale * right.scale};
    }
    const auto [scheme, weights] = found->second;
    const Value sums = make(node.op, {in_bytes(node.inputs[0], grid_of(*scheme)).whole,
                                      convert(to_.constant(weights->codes), DType::i32)});
    return {sums, numbers_in(weights->scales) * scheme->scale,
            weights->correction ? numbers_in(weights->correction) : 0};
  }

  /// Without a clamp that waits.
  Fixed linear(Value x) { return twin(x).is_clamped() ? in_halves(x) : twin(x); }

  /// For an operand that is a constant by channel, which costs nothing.
  std::optional<Fixed> affine(const Op& op, Value a, Value b, Value y) {
    const bool is_first = a.constant() != nullptr;
    const Value x = is_first ? b : a;
    const std::optional<PerChannel> number = by_channel(is_first ? a : b, y);
    if (!number || x.shape() != y.shape() || (is_first && is<fn::Divide>(op))) return {};
    const Fixed f = linear(x);
    if (is<fn::Add>(op)) return Fixed{f.whole, f.scale, f.offset + *number};
    if (is<fn::Subtract>(op)) {
      const double sign = is_first ? -1 : 1;
      return Fixed{f.whole, f.scale * sign, (f.offset + *number * -1) * sign};
    }
    const PerChannel factor = is<fn::Divide>(op) ? 1 / *number : *number;
    if (!std::isfinite(factor.largest_size())) return {};
    return Fixed{f.whole, f.scale * factor, f.offset * factor};
  }

  static Fixed clamped(Fixed x, double low, double high) {
    x.low = std::min(std::max(x.low, low), high);
    x.high = std::min(std::max(x.high, low), high);
    return x;
  }

  Fixed elementwise(Node& node) {
    const Op& op = node.op;
    const Values& x = node.inputs;
    if (is<fn::Add, fn::Subtract, fn::Multiply, fn::Divide>(op)) {
      if (const std::optional<Fixed> y = affine(op, x[0], x[1], node.result())) return *y;
    }
    if (is<fn::Clamp>(op) && as_scalar(x[1]) && as_scalar(x[2])) {
      return clamped(twin(x[0]), *as_scalar(x[1]), *as_scalar(x[2]));
    }
    if (is<fn::Add, fn::Subtract, fn::Maximum, fn::Minimum, fn::Clamp, fn::Abs, fn::Negative>(op)) {
      return on_one_scale(node);
    }
    if (is<fn::NanToZero>(op)) return twin(x[0]);
    if (is<fn::Multiply>(op)) {
      return {in_halves(x[0]).whole * in_halves(x[1]).whole,
              in_halves(x[0]).scale * in_halves(x[1]).scale};
    }
    if (is<fn::Divide>(op)) return quotient(x[0], x[1]);
    if (is<fn::PRelu>(op)) {
      const Fixed a = in_halves(x[0]);
      const Value slope = math_.within(in_steps(x[1], 0x1p-12), 1 << 14);
      return {maximum(a.whole, 0) * 4096 + minimum(a.whole, 0) * slope, a.scale / 4096};
    }
    if (!std::all_of(x.begin() + 1, x.end(),
                     [](Value other) { return as_scalar(other).has_value(); })) {
      unsupported("{} of two tensors has no integer form", op.label());
    }
    return unary(node);
  }

  Fixed quotient(Value a, Value b) {
    const Fixed above = in_halves(a);
    const Fixed below = math_.plain(twin(b), size(b), 22);
    const Value divisor = convert(where(equal(below.whole, 0), 1, below.whole), DType::i64);
    const Value whole =
        math_.within(convert(above.whole, DType::i64) * (1 << 20) / divisor, 1 << 30);
    return {convert(whole, DType::i32), above.scale / below.scale / (1 << 20)};
  }

  Fixed unary(Node& node) {
    const Value x = node.inputs[0];
    const RealFunction function = [&](Value points) {
      Values inputs{points};
      for (const Value other : std::span(node.inputs).subspan(1)) {
        inputs.push_back(literal(points, *as_scalar(other)));
      }
      return make(node.op, inputs);
    };
    if (is<fn::Gelu, fn::TanhGelu, fn::HardSwish, fn::Swish>(node.op)) {
      return gated(math_, twin(x), function, is<fn::Swish>(node.op) ? 6.5 : 3.05);
    }
    constexpr double kRoom = 1.25;
    const double reach = is<fn::Sigmoid, fn::Tanh, fn::Erf>(node.op) ? 12 : HUGE_VAL;
    const auto [low, high] = extremes_.of(x);
    return tabulated(math_, twin(x), function, std::max(kRoom * low, -reach),
                     std::min(kRoom * high, reach), 2 * size(node.result()));
  }

  /// A sum is a depthwise convolution with ones.
  Fixed pooled(const Pool& pool, Value x) {
    const Fixed bytes = in_bytes(x);
    if (pool.reducer == Reducer::max) return {make(pool, {bytes.whole}), bytes.scale};
    const Index channels = x.shape().back();
    const Value one = to_.constant(Tensor::of<std::int8_t>({}, {1}));
    const Value sums =
        make(Convolution{pool.window, channels},
             {bytes.whole, convert(broadcast(one, Shape{channels, 1} + pool.kernel), DType::i32)});
    if (pool.reducer == Reducer::sum) return {sums, bytes.scale};
    const Geometry geometry = pool.window.resolve(x.shape(), pool.kernel);
    std::vector<double> shares;
    for_each_index(geometry.output, [&](const Dims& at) {
      shares.push_back(1);
      for (Index axis = 0; axis < at.size(); ++axis) {
        shares.back() /=
            static_cast<double>(std::max<Index>(pool.counted_taps(geometry, axis, at[axis]), 1));
      }
    });
    if (const PerChannel share(shares); share.size() == 1) return {sums, bytes.scale * share};
    const Value factors = function_of<fn::Round>(
        to_.constant(Tensor::of(geometry.output + Shape{1}, shares)) * 65536);
    return {math_.within(sums, 1 << 14) * convert(factors, DType::i32), bytes.scale / 65536};
  }

  /// The roundings of many terms average out, so bytes will do for those.
  Fixed reduced(Node& node, const Reduce& op) {
    if (op.reducer == Reducer::max || op.reducer == Reducer::min) return on_one_scale(node);
    if (op.reducer == Reducer::product) unsupported("{} has no integer form", op.label());
    const Value x = node.inputs[0];
    const Index count = x.size() / node.result().size();
    const bool takes_bytes = count >= 32 && op.axes.back() < x.rank() - 1;
    const Fixed terms = takes_bytes
                            ? in_bytes(x)
                            : math_.plain(twin(x), size(x), std::min(20, 28 - std::ilogb(count)));
    const Value sums = reduce(Reducer::sum, math_.within(terms.whole, (1 << 30) / count), op.axes);
    return {sums, terms.scale / (op.reducer == Reducer::mean ? static_cast<double>(count) : 1)};
  }

  Fixed attend(const Attention& op, const Values& x) {
    constexpr Index kHidden = 1 << 28;
    const Fixed queries = in_bytes(x[0]);
    const Fixed keys = in_bytes(x[1], symmetric(x[1]));
    const double step = queries.scale[0] * keys.scale[0] * op.scale;
    if (!(step > 0) || x[4]) unsupported("this attention has no integer form");
    Value scores = math_.within(make(MatMul{}, {queries.whole, keys.whole}), kHidden);
    if (x[3]) scores = scores + math_.within(in_steps(x[3], step), kHidden);
    return attended(math_, {scores, step}, codes(x[2], symmetric(x[2])), symmetric(x[2]));
  }

  const Graph& from_;
  const Extremes& extremes_;
  ValueMap<int> uses_;
  Graph to_;
  FixedArithmetic math_{to_};
  ValueMap<Value> copies_;
  ValueMap<Fixed> twins_;
  std::map<const Node*, std::pair<const Scheme*, const Scheme::Layer*>> layers_;
  /// For an addition and one of its operands, the scheme whose codes it shares.
  std::map<std::pair<const Node*, int>, const Scheme*> residuals_;
};

}  // namespace

Source prepare_for_exact(const Source& source, std::span<const Tensor> sample) {
  Stage stage = specialise(source, sample);
  if (stage.sequel) unsupported("an exact model cannot have shapes that depend on values");
  stage.graph->taps.clear();
  // Those would make weights that vary, or floats of conditions.
  Rewriter({"merge-sibling-products", "squeeze-excite", "select-as-blend", "less-as-mask",
            "less-equal-as-mask", "equal-as-mask", "not-as-mask", "and-as-mask", "or-as-mask"})
      .rewrite(*stage.graph);
  return {std::move(stage.graph)};
}

Source to_exact(const Source& prepared, std::span<const Site> sites,
                std::span<const std::optional<Scheme>> schemes, const Extremes& extremes) {
  Converter converter(*prepared.graph, extremes);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    if (schemes[i]) converter.add(sites[i], *schemes[i]);
  }
  return converter.convert_all();
}

}  // namespace bitmill
