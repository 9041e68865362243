// ONNX's operators that make or transform signals: windows, spectra and noise.
#include <bit>
#include <numbers>
#include "formats/onnx/operators.h"
#include "ops/fourier.h"
#include "ops/normalization.h"
#include "ops/random.h"
#include "ops/selection.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Value cosine_window(N node, double mean, double first, double second) {
  const Value size = convert(as_scalar_tensor(node.input()), DType::f64);
  const Value angle =
      up_to(size) * (2 * std::numbers::pi) / (size - (node.flag("periodic", true) ? 0 : 1));
  const auto cosine = function_of<fn::Cos>;
  return convert(mean - first * cosine(angle) + second * cosine(2 * angle),
                 to_dtype(node.integer("output_datatype", 1)));
}

Value hamming_window(N node) {
  if (node.opset < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}

Value fourier(N node) {
  Value axis =
      node.opset < 20 ? integers(node.input(), {node.integer("axis", 1)}) : node.optional_input(2);
  if (!axis) axis = integers(node.input(), {-2});
  return make(Fourier{node.flag("inverse"), node.flag("onesided")},
              {node.input(), where(less(axis, 0), axis + 1, axis), node.optional_input(1)});
}

Value short_time_fourier(N node) {
  // PyTorch leaves out the last axis of a real signal.
  return make(ShortTimeFourier{node.flag("onesided", true)},
              {reshaped(node.input(), {0, 0, -1}), node.optional_input(2), node.optional_input(3),
               node.input(1)});
}

/// Float32 from 0 up to 1. Each use has a stream of its own.
Value unit_noise(N node, Value shape) {
  const RandomUniform op{std::bit_cast<std::uint32_t>(node.real("seed", 0)),
                         static_cast<std::uint64_t>(node.graph.value_count())};
  return make(op, {node.run_number(), scalar(node.graph, 0.F), scalar(node.graph, 1.F), shape});
}

Value uniform(N node, Value shape) {
  return node.real("low", 0) +
         unit_noise(node, shape) * (node.real("high", 1) - node.real("low", 0));
}

/// By Box and Muller's method.
Value normal(N node, Value shape) {
  const Value radius = square_root(-2 * logarithm(1 - unit_noise(node, shape)));
  const Value angle = unit_noise(node, shape) * (2 * std::numbers::pi);
  return radius * function_of<fn::Cos>(angle) * node.real("scale", 1) + node.real("mean", 0);
}

Value coin_flips(N node, Value shape) {
  return less(unit_noise(node, shape), as_float(node.input()));
}

template <Value (*Draw)(N, Value)>
Value random(N node) {
  return convert(Draw(node, required(node.constant("shape"), "shape")),
                 to_dtype(node.integer("dtype", 1)));
}

template <Value (*Draw)(N, Value)>
Value random_like(N node) {
  return as_dtype_or_input(node, Draw(node, shape_of(node.input())));
}

Value multinomial(N node) {
  const Value x = node.input();
  const Value bounds = make(Accumulate{}, {make(Softmax{}, {as_float(x)}), integers(x, {1})});
  const Value draws =
      unit_noise(node, concat(0, {extents(x, {0}), integers(x, {node.integer("sample_size", 1)})}));
  const Value classes =
      make(SearchSorted{true}, {between(bounds, 1, 0, -1), draws * between(bounds, 1, -1)});
  return convert(classes, to_dtype(node.integer("dtype", 6)));
}

}  // namespace

Translations signal_operators() {
  return {
      {"Bernoulli", random_like<coin_flips>},
      {"BlackmanWindow", [](N n) { return cosine_window(n, 0.42, 0.5, 0.08); }},
      {"DFT", fourier},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](N n) { return cosine_window(n, 0.5, 0.5, 0); }},
      {"MelWeightMatrix",
       [](N n) {
         return convert(make(MelFilters{}, n.inputs()), to_dtype(n.integer("output_datatype", 1)));
       }},
      {"Multinomial", multinomial},
      {"RandomNormal", random<normal>},
      {"RandomNormalLike", random_like<normal>},
      {"RandomUniform", random<uniform>},
      {"RandomUniformLike", random_like<uniform>},
      {"STFT", short_time_fourier},
  };
}

}  // namespace bitmill::onnx
