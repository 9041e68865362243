// TFLite's operators that make, convert and rearrange tensors.
#include "formats/tflite/operators.h"
#include "formats/tflite/quantized.h"
#include "ops/shuffles.h"

namespace bitmill::tflite {
namespace {

using N = const Node&;

Value real_zero(N node) {
  return literal(node.input(), node.result().is_quantized() ? node.result().zero_point() : 0);
}

/// From [axes, 2] to all the leading ones, then all the trailing ones.
Value margins(Value pairs) { return permuted(pairs, {1, 0}); }

Value concatenation(N node) {
  Values parts = node.inputs();
  const Declared& result = node.result();
  if (!result.is_quantized()) return activated(node, 1, concat(node.integer(0), parts));
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Declared& part = node.declared[i];
    if (part.scale() == result.scale() && part.zero_point() == result.zero_point()) continue;
    const float factor = part.scale() * (1 / result.scale());
    parts[i] = bounded(node, round_half_away(as_float(parts[i]) * factor -
                                             static_cast<float>(part.zero_point()) * factor));
  }
  return concat(node.integer(0), parts);
}

Value pad_operator(N node) {
  return make(PadBy{}, {node.input(),
                        node.optional_input(2) ? node.input(2) : real_zero(node),
                        margins(node.input(1)),
                        {}});
}

Value mirror_pad(N node) {
  return make(PadBy{node.flag(0) ? PadBy::Mode::symmetric : PadBy::Mode::reflect},
              {node.input(), {}, margins(node.input(1)), {}});
}

template <bool ToSpace>
Value batch_shuffle(N node) {
  return make(BatchShuffle{ToSpace},
              {node.input(), real_zero(node), node.input(1), margins(node.input(2))});
}

Value pack(N node) {
  Values layers = node.inputs();
  for (Value& layer : layers) layer = unsqueeze(layer, node.integer(1));
  return concat(node.integer(1), layers);
}

Values split(N node, Value x, Index axis, Value lengths) {
  node.result();  // There must be one.
  return node.graph().add(Split{axis, static_cast<int>(node.results.size())}, {x, lengths});
}

Values unpack(N node) {
  Values layers = split(node, node.input(), node.integer(1), {});
  for (Value& layer : layers) layer = squeeze(layer, node.integer(1));
  return layers;
}

Value strided_slice(N node) {
  const auto mask = [&](int field) { return mask_bits(node.integer(field)); };
  const Value ends = node.flag(5) ? node.input(1) + node.input(2) : node.input(2);
  return make(StridedSlice{mask(0), mask(1), mask(3), mask(4), mask(2)},
              {node.input(), node.input(1), ends, node.input(3)});
}

Value transpose_operator(N node) {
  Dims order = to_dims(node.known_input(1));
  for (Index& axis : order) axis = resolve_axis(axis, order.size());
  return permuted(node.input(), order);
}

/// The condition may be a vector, with one for each index of the first axis.
Value select_rows(N node) {
  const Value condition = node.input();
  return where(make(PlaceAxes{}, {condition, positions(shape_of(condition), 0),
                                  shape_of(shape_of(node.input(1)))}),
               node.input(1), node.input(2));
}

Value cast(N node) {
  if (node.declared[0].is_complex || node.result().is_complex) {
    unsupported("complex numbers are not supported here");
  }
  return convert(node.input(), node.result().info.dtype);
}

Values top_k_operator(N node) {
  const Values top = top_k(node.input(), node.input(1), -1, true);
  return {top[0], convert(top[1], node.results.back().info.dtype)};
}

Value scatter_nd(N node) {
  return make(ScatterND{Reducer::sum},
              {filled(literal(node.input(1), 0), node.input(2)), node.input(0), node.input(1)});
}

}  // namespace

Builtins tensor_operators() {
  return {
      {"BATCH_TO_SPACE_ND", 37, batch_shuffle<true>, kQuantizedToo},
      {"BROADCAST_ARGS", 145,
       [](N n) {
         return as_type_of(
             shape_of(filled(filled(scalar(n.graph(), true), n.input(0)), n.input(1))), n.input());
       }},
      {"BROADCAST_TO", 130, [](N n) { return filled(n.input(), n.input(1)); }, kQuantizedToo},
      {"CAST", 53, cast, kQuantizedToo},
      {"CONCATENATION", 2, concatenation, kQuantizedToo},
      {"DEPTH_TO_SPACE", 5,
       [](N n) {
         return make(BlockShuffle{n.integer(0), true}, {n.input()});
       },
       kQuantizedToo},
      {"EMBEDDING_LOOKUP", 7,
       [](N n) {
         return gather(is_float(n.result().info.dtype) ? dequantized(n, 1) : n.input(1), 0,
                       n.input());
       },
       kQuantizedToo},
      {"EXPAND_DIMS", 70, [](N n) { return make(Unsqueeze{}, n.inputs()); }, kQuantizedToo},
      {"FILL", 94, [](N n) { return filled(n.input(1), n.input()); }, kQuantizedToo},
      {"GATHER", 36,
       [](N n) {
         return make(BatchGather{n.integer(0), n.integer(1)}, n.inputs());
       },
       kQuantizedToo},
      {"GATHER_ND", 107, [](N n) { return make(GatherND{}, n.inputs()); }, kQuantizedToo},
      {"MIRROR_PAD", 100, mirror_pad, kQuantizedToo},
      {"ONE_HOT", 85,
       [](N n) { return one_hot(n.input(), n.input(1), n.input(2), n.input(3), n.integer(0)); }},
      {"PACK", 83, pack, kQuantizedToo},
      {"PAD", 34, pad_operator, kQuantizedToo},
      {"PADV2", 60, pad_operator, kQuantizedToo},
      {"RANGE", 96, [](N n) { return make(Range{}, n.inputs()); }},
      {"RESHAPE", 22,
       [](N n) { return reshaped_to(n.input(), n.optional_input(1) ? n.input(1) : n.list(0)); },
       kQuantizedToo},
      {"REVERSE_SEQUENCE", 112,
       [](N n) { return reverse_sequences(n.input(), n.input(1), n.integer(1), n.integer(0)); }},
      {"REVERSE_V2", 105, [](N n) { return make(Reverse{}, n.inputs()); }, kQuantizedToo},
      {"SCATTER_ND", 122, scatter_nd},
      {"SELECT", 64, select_rows, kQuantizedToo},
      {"SELECT_V2", 123, [](N n) { return make(Select{}, n.inputs()); }, kQuantizedToo},
      {"SHAPE", 77, [](N n) { return convert(shape_of(n.input()), n.result().info.dtype); },
       kQuantizedToo},
      {"SLICE", 65, [](N n) { return sliced_by_lengths(n.input(), n.input(1), n.input(2)); },
       kQuantizedToo},
      {"SPACE_TO_BATCH_ND", 38, batch_shuffle<false>, kQuantizedToo},
      {"SPACE_TO_DEPTH", 26,
       [](N n) {
         return make(BlockShuffle{n.integer(0), false}, {n.input()});
       },
       kQuantizedToo},
      {"SPLIT", 49, [](N n) { return split(n, n.input(1), n.known_integer(0), {}); },
       kQuantizedToo},
      {"SPLIT_V", 102, [](N n) { return split(n, n.input(), n.known_integer(2), n.input(1)); },
       kQuantizedToo},
      {"SQUEEZE", 43,
       [](N n) {
         return make(Squeeze{}, {n.input(), n.list(0)});
       },
       kQuantizedToo},
      {"STRIDED_SLICE", 45, strided_slice, kQuantizedToo},
      {"TILE", 69, [](N n) { return make(Tile{}, n.inputs()); }, kQuantizedToo},
      {"TOPK_V2", 48, top_k_operator, kQuantizedToo},
      {"TRANSPOSE", 39, transpose_operator, kQuantizedToo},
      {"UNPACK", 88, unpack, kQuantizedToo},
      {"WHERE", 109,
       [](N n) {
         return permuted(non_zero(n.input()), {1, 0});
       }},
      {"ZEROS_LIKE", 93, [](N n) { return zeros_like(n.input()); }},
  };
}

}  // namespace bitmill::tflite
