// QONNX: quantizers of any width that take and give float32, and the layers of FINN's lowering.
#include <algorithm>
#include <bit>
#include "formats/onnx/operators.h"
#include "ops/low_bit.h"
#include "ops/packing.h"
#include "ops/product.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

std::string rounding_mode(N node, std::string_view fallback) {
  std::string mode(node.has("rounding_mode") ? node.text("rounding_mode") : fallback);
  std::ranges::transform(mode, mode.begin(),
                         [](unsigned char letter) { return std::toupper(letter); });
  return mode == "HALF_EVEN" ? "ROUND" : mode;
}

Value rounded(Value x, std::string_view mode) {
  const auto floor = function_of<fn::Floor>;
  const Value sign = function_of<fn::Sign>(x);
  if (mode == "ROUND") return function_of<fn::Round>(x);
  if (mode == "FLOOR") return floor(x);
  if (mode == "CEIL") return ceiling(x);
  if (mode == "UP") return sign * ceiling(absolute(x));
  if (mode == "DOWN") return sign * floor(absolute(x));
  if (mode == "HALF_UP") return sign * floor(absolute(x) + 0.5);
  if (mode != "HALF_DOWN") unsupported("rounding_mode '{}' is not supported", mode);
  return sign * ceiling(absolute(x) - 0.5);
}

/// Rounds to a whole number that `bits` hold.
Value within_bits(N node, Value x, std::string_view mode, Value bits) {
  const bool is_signed = node.flag("signed", true);
  const int narrow = node.flag("narrow") ? 1 : 0;
  const Value count = power(2, as_float(bits));
  const Value low = is_signed ? narrow - count / 2 : literal(count, 0);
  const Value high = is_signed ? count / 2 - 1 : count - (1 + narrow);
  if (!as_scalar(bits)) return clamp(rounded(x, mode), low, high);
  return on_levels(mode == "ROUND" ? x : rounded(x, mode), *as_scalar(low), *as_scalar(high));
}

Value steps_of(N node) {
  const Value steps = as_float(node.input()) / as_float(node.input(1));
  return as_scalar(node.input(2)) == 0 ? steps : steps + as_float(node.input(2));
}

Value real_of(Value whole, Value zero, Value scale) {
  return (as_scalar(zero) == 0 ? whole : whole - as_float(zero)) * as_float(scale);
}

Value quant(N node) {
  const Value whole =
      within_bits(node, steps_of(node), rounding_mode(node, "ROUND"), node.input(3));
  const bool is_bipolar = as_scalar(node.input(3)) == 1 && node.flag("signed", true);
  return real_of(is_bipolar ? bipolar(steps_of(node)) : whole, node.input(2), node.input(1));
}

/// Version 2 has a sixth input.
Value truncate(N node) {
  const Value whole = function_of<fn::Round>(steps_of(node));
  const std::string mode = rounding_mode(node, "FLOOR");
  if (!node.optional_input(5)) {
    const Value divisor = power(2, as_float(node.input(3) - node.input(4)));
    return real_of(rounded(whole / divisor, mode), node.input(2), node.input(1));
  }
  const Value divisor =
      power(2, function_of<fn::Round>(logarithm(as_float(node.input(4) / node.input(1))) *
                                      std::numbers::log2e));
  return real_of(within_bits(node, whole / divisor, mode, node.input(5)),
                 as_float(node.input(2)) / divisor, node.input(4));
}

Value multi_threshold(N node) {
  node.ignore("out_dtype");  // A hint.
  const std::vector<std::string_view> layout = node.texts("data_layout");
  const bool is_last = !layout.empty() && layout[0].ends_with('C');
  const Value x = as_float(is_last ? node.input() : channels_last(node.input()));
  const Value thresholds = as_float(node.known_input(1));
  require(thresholds.rank() == 2, "thresholds {} are not a matrix", thresholds.shape());
  const Index count = thresholds.shape()[1];
  const auto passes = [](Value a, Value threshold) { return as_float(less_equal(threshold, a)); };
  Value passed =
      count == 0 || count > 15
          ? reduced(Reducer::sum, passes(unsqueeze(x, -1), thresholds), integers(x, {-1}), false)
          : Value();
  for (Index k = 0; count <= 15 && k < count; ++k) {
    const Value one = passes(x, flattened(slice(thresholds, 1, k, 1)));
    passed = passed ? passed + one : one;
  }
  const float scale = node.real("out_scale", 1);
  const float bias = node.real("out_bias", 0);
  const Value y = count == 1 && scale == -2 * bias
                      ? bipolar(passed - 0.5) * -bias
                      : on_levels(passed, 0, static_cast<double>(count)) * scale + bias;
  return is_last ? y : channels_first(y);
}

Value float_quant(N node) {
  node.ignore("has_subnormal");
  const bool has_infinity = node.flag("has_inf");
  const bool has_nan = node.flag("has_nan");
  const bool saturates = node.flag("saturation", true);
  require(saturates || has_infinity || has_nan, "without saturation it needs an infinity or a NaN");
  const Value t = as_float(node.input()) / as_float(node.input(1));
  const Value mantissa = as_float(node.input(3));
  const Value bias = as_float(node.input(4));
  const Value binade =
      make(BitCast{DType::f32},
           {function_of<fn::BitwiseAnd>(make(BitCast{DType::i32}, {t}), 0x7F800000)});
  const Value step = clamp(binade, power(2, 1 - bias), 0x1p127) / power(2, mantissa);
  const Value largest =
      minimum(as_float(node.input(5)),
              (2 - power(2, -mantissa)) * power(2, power(2, as_float(node.input(2))) - 1 - bias));
  const Value y = step * rounded(t / step, rounding_mode(node, "ROUND"));
  const Value beyond = has_infinity ? y * math::kInfinity : literal(y, math::kNaN);
  return (saturates ? clamp(y, -largest, largest) : where(less(largest, absolute(y)), beyond, y)) *
         as_float(node.input(1));
}

Value quant_average_pool(N node) {
  node.ignore("signed");
  const bool is_last = node.choice<bool>("data_layout", {{"NCHW", false}, {"NHWC", true}});
  const Index side = node.integer("kernel");
  const Index bits = node.integer("ibits");
  require(side > 0 && side < 1 << 15 && bits > 0 && bits <= 32, "kernel or ibits is out of range");
  const Index shift = std::max<Index>(
      static_cast<Index>(std::bit_width<std::uint64_t>(((Index{1} << bits) - 1) * side * side)) -
          node.integer("obits"),
      0);
  const Pool pool{Reducer::sum, {side, side}, {.strides = Dims::filled(2, node.integer("stride"))}};
  const Value y = function_of<fn::Floor>(
      make(pool, {is_last ? node.input() : channels_last(node.input())}) / std::exp2(shift));
  return is_last ? y : channels_first(y);
}

Value xnor_product(N node) {
  const auto signs = [&](std::size_t i) { return bipolar(as_float(node.input(i)) - 0.5); };
  return (make(Dot{}, {signs(0), signs(1)}) +
          as_float(as_scalar_tensor(extents(node.input(), {-1})))) /
         2;
}

Value image_to_columns(N node) {
  for (const char* hint : {"input_shape", "depthwise"}) node.ignore(hint);
  const Dims kernel = node.dims("kernel_size");
  const Dims strides = node.dims("stride");
  const Dims dilations = node.has("dilations") ? node.dims("dilations") : Dims{1, 1};
  const Dims pads = node.has("pad_amount") ? node.dims("pad_amount") : Dims{0, 0, 0, 0};
  require(kernel.size() == 2 && strides.size() == 2 && dilations.size() == 2 && pads.size() == 4 &&
              kernel.product() > 0 && kernel.product() <= 4096,
          "its window must have two axes");
  const Value x = make(
      Pad{{0, pads[0], pads[1], 0}, {0, pads[2], pads[3], 0}},
      {node.input(), literal(node.input(), static_cast<double>(node.integer("pad_value", 0)))});
  Values taps;
  for_each_index(kernel, [&](const Dims& tap) {
    const Value starts = integers(x, {tap[0] * dilations[0], tap[1] * dilations[1]});
    const Value ends =
        extents(x, {1, 2}) + starts -
        integers(x, {(kernel[0] - 1) * dilations[0], (kernel[1] - 1) * dilations[1]});
    taps.push_back(make(SliceBetween{}, {x, starts, ends, integers(x, {1, 2}),
                                         integers(x, {strides[0], strides[1]})}));
  });
  return concat(-1, taps);
}

Value max_pool(N node) { return make(pool_of(node, Reducer::max), {node.input()}); }

Value convolution(N node) {
  node.ignore("kernel_shape");  // The weights say the same.
  const Value y = make(Convolution{window_of(node), node.integer("group", 1)},
                       {node.input(), channels_first(node.input(1))});
  return node.optional_input(2) ? y + node.input(2) : y;
}

Value batch_normalization(N node) {
  node.ignore("momentum");
  return batch_norm(node.input(), node.input(1), node.input(2), node.input(3), node.input(4),
                    node.real("epsilon", 1e-5F));
}

}  // namespace

Translations qonnx_operators() {
  return {
      {"qonnx.custom_op.channels_last.BatchNormalization", batch_normalization},
      {"qonnx.custom_op.channels_last.Conv", convolution},
      {"qonnx.custom_op.channels_last.MaxPool", max_pool},
      {"qonnx.custom_op.general.BipolarQuant",
       [](N n) { return bipolar(as_float(n.input())) * as_float(n.input(1)); }},
      {"qonnx.custom_op.general.DebugMarker",
       [](N n) {
         n.ignore("export_debug_name");
         return n.input();
       }},
      {"qonnx.custom_op.general.FloatQuant", float_quant},
      {"qonnx.custom_op.general.Im2Col", image_to_columns},
      {"qonnx.custom_op.general.IntQuant", quant},
      {"qonnx.custom_op.general.MaxPoolNHWC", max_pool},
      {"qonnx.custom_op.general.MultiThreshold", multi_threshold},
      {"qonnx.custom_op.general.Quant", quant},
      {"qonnx.custom_op.general.QuantAvgPool2d", quant_average_pool},
      {"qonnx.custom_op.general.Trunc", truncate},
      {"qonnx.custom_op.general.XnorPopcountMatMul", xnor_product},
  };
}

}  // namespace bitmill::onnx
