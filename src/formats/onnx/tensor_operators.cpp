// ONNX's operators that make, convert and rearrange tensors.
#include "formats/onnx/operators.h"
#include "ops/packing.h"
#include "ops/shuffles.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

/// These two concern 8-bit floats alone, which are refused as types.
Value cast_operand(N node) {
  node.ignore("saturate");
  node.ignore("round_mode");
  return node.input();
}

Value constant(N node) {
  for (const std::string_view name : {"value", "value_floats", "value_ints"}) {
    if (node.has(name)) return node.constant(name);
  }
  for (const std::string_view name : {"value_float", "value_int"}) {
    if (node.has(name)) return reshape(node.constant(name), {});
  }
  unsupported("only dense numeric constants are supported");
}

Value constant_of_shape(N node) {
  const Value value = node.has("value") ? node.constant("value") : scalar(node.graph, 0.F);
  return make(BroadcastWith{}, {reshape(value, {}), node.input()});
}

template <bool ToSpace>
Value block_shuffle(N node) {
  const bool blocks_first = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
  return channels_first(make(BlockShuffle{node.integer("blocksize"), ToSpace, blocks_first},
                             {channels_last(node.input())}));
}

Value center_crop_pad(N node) {
  const Value x = node.input();
  const Value axes = node.constant("axes");
  const Value shape = make(ShapeOf{}, {x});
  const Value growth =
      convert(node.input(1), DType::i64) - (axes ? make(Gather{0}, {shape, axes}) : shape);
  const Value before = growth / 2;
  return make(PadBy{}, {x, {}, make(Concat{0}, {before, growth - before}), axes});
}

Values dropout(N node) {
  node.ignore("ratio");
  node.ignore("seed");
  if (const Value training = node.optional_input(2); training && as_scalar(training) != 0.0) {
    unsupported("training mode is not supported");
  }
  const Value x = node.input();
  const Value keep = scalar(node.graph, true);
  if (node.opset < 10) return {x};
  return {x, make(BroadcastWith{}, {keep, make(ShapeOf{}, {x})})};
}

Value pad_operator(N node) {
  using Mode = PadBy::Mode;
  const auto mode = node.choice<Mode>("mode", {{"constant", Mode::constant},
                                               {"edge", Mode::edge},
                                               {"reflect", Mode::reflect},
                                               {"wrap", Mode::wrap}});
  const Value x = node.input();
  const Value fill = node.opset < 11 ? literal(x, node.real("value", 0)) : node.optional_input(2);
  const Value amounts = required(node.attribute_or_input("pads", 11, 1), "pads");
  return make(PadBy{mode}, {x, fill, amounts, node.optional_input(3)});
}

Value range(N node) {
  node.ignore("stash_type");  // For 16-bit floats alone.
  return make(Range{}, node.inputs());
}

Value slice_operator(N node) {
  return make(SliceBetween{},
              {node.input(), required(node.attribute_or_input("starts", 10, 1), "starts"),
               required(node.attribute_or_input("ends", 10, 2), "ends"),
               node.attribute_or_input("axes", 10, 3), node.optional_input(4)});
}

Values split(N node) {
  require(node.output_count() > 0, "it has no outputs");
  node.only("num_outputs", node.output_count());
  return node.graph.add(Split{node.integer("axis", 0), node.output_count()},
                        {node.input(), node.attribute_or_input("split", 13, 1)});
}

Value transpose_operator(N node) {
  const Op op = node.has("perm") ? Op(Transpose{node.dims("perm")}) : Op(ReverseAxes{});
  return make(op, {node.input()});
}

}  // namespace

Translations tensor_operators() {
  return {
      {"BitCast", [](N n) { return make(BitCast{to_dtype(n.integer("to"))}, {n.input()}); }},
      {"Cast", [](N n) { return convert(cast_operand(n), to_dtype(n.integer("to"))); }},
      {"CastLike",
       [](N n) {
         return make(ConvertLike{}, {cast_operand(n), n.input(1)});
       }},
      {"CenterCropPad", center_crop_pad},
      {"Concat", [](N n) { return make(Concat{n.integer("axis")}, n.inputs()); }},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", block_shuffle<true>},
      {"Dropout", dropout},
      {"Expand", [](N n) { return make(BroadcastWith{}, n.inputs()); }},
      {"Flatten", [](N n) { return make(Flatten{n.integer("axis", 1)}, n.inputs()); }},
      {"Identity", [](N n) { return n.input(); }},
      {"Pad", pad_operator},
      {"Range", range},
      {"Reshape", [](N n) { return make(ReshapeTo{!n.flag("allowzero")}, n.inputs()); }},
      {"Shape",
       [](N n) {
         return make(ShapeOf{n.integer("start", 0), n.integer("end", kMaxRank)}, n.inputs());
       }},
      {"Size", [](N n) { return element_count(n.input()); }},
      {"Slice", slice_operator},
      {"SpaceToDepth", block_shuffle<false>},
      {"Split", split},
      {"Squeeze",
       [](N n) {
         return make(Squeeze{}, {n.input(), n.attribute_or_input("axes", 13, 1)});
       }},
      {"Tile", [](N n) { return make(Tile{}, n.inputs()); }},
      {"Transpose", transpose_operator},
      {"Unsqueeze",
       [](N n) {
         return make(Unsqueeze{},
                     {n.input(), required(n.attribute_or_input("axes", 13, 1), "axes")});
       }},
  };
}

}  // namespace bitmill::onnx
