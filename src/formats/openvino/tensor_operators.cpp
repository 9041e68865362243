// OpenVINO's operators that make, convert and rearrange tensors.
#include "formats/openvino/operators.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/selection.h"
#include "ops/shaping.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

Index axis_input(L layer, std::size_t index) { return to_integer(layer.known_input(index)); }

Value broadcast_operator(L layer) {
  layer.choice<bool>("mode", {{"numpy", true}, {"bidirectional", true}});
  return make(BroadcastWith{}, {layer.input(0), layer.input(1)});
}

template <bool ToSpace>
Value block_shuffle(L layer) {
  const bool blocks_first =
      layer.choice<bool>("mode", {{"blocks_first", true}, {"depth_first", false}});
  return make(BlockShuffle{layer.integer("block_size", 1), ToSpace, blocks_first}, layer.inputs());
}

Value gather(L layer) {
  layer.choice<bool>("batch_dims", {{"0", true}});
  return make(Gather{axis_input(layer, 2)}, {layer.input(0), layer.input(1)});
}

Value gather_nd(L layer) {
  if (layer.opset < 8) {
    layer.choice<bool>("batch_dims", {{"0", true}, {"1", true}});  // More are merged.
  }
  return make(GatherND{layer.integer("batch_dims", 0)}, layer.inputs());
}

Value pad_operator(L layer) {
  using enum PadBy::Mode;
  const PadBy op{layer.choice<PadBy::Mode>(
      "pad_mode", {{"constant", constant}, {"edge", edge}, {"reflect", reflect}})};
  const Value amounts =
      make(Concat{0}, {convert(layer.input(1), DType::i64), convert(layer.input(2), DType::i64)});
  return make(op, {layer.input(0), layer.optional_input(3), amounts, {}});
}

Value range(L layer) {
  Values bounds = layer.inputs();
  for (Value& bound : bounds) {
    if (layer.has("output_type")) bound = convert(bound, layer.dtype("output_type"));
  }
  return make(Range{}, bounds);
}

Values split(L layer) {
  require(layer.output_count() > 0, "it has no outputs");
  return layer.graph.add(Split{axis_input(layer, 1), layer.output_count()},
                         {layer.input(), layer.optional_input(2)});
}

Value strided_slice(L layer) {
  const StridedSlice op{layer.dims("begin_mask"), layer.dims("end_mask"),
                        layer.dims("new_axis_mask"), layer.dims("shrink_axis_mask"),
                        layer.dims("ellipsis_mask")};
  return make(op, {layer.input(0), layer.input(1), layer.input(2), layer.optional_input(3)});
}

Values top_k(L layer) {
  layer.choice<bool>("sort", {{"value", true}, {"none", true}});
  const Index axis = layer.integer("axis");
  const TopK op{layer.choice<bool>("mode", {{"max", true}, {"min", false}})};
  const Values top = layer.graph.add(op, {move_axis(layer.input(), axis, -1), layer.input(1)});
  return {move_axis(top[0], -1, axis),
          convert(move_axis(top[1], -1, axis), layer.dtype("index_element_type", DType::i32))};
}

Value transpose_operator(L layer) {
  const Dims order = to_dims(layer.known_input(1));
  return make(order.empty() ? Op(ReverseAxes{}) : Op(Transpose{order}), {layer.input()});
}

}  // namespace

Translations tensor_operators() {
  return {
      {"Broadcast", broadcast_operator},
      {"Concat", [](L l) { return make(Concat{l.integer("axis")}, l.inputs()); }},
      {"Convert", [](L l) { return convert(l.input(), l.dtype("destination_type")); }},
      {"ConvertLike", [](L l) { return make(ConvertLike{}, l.inputs()); }},
      {"DepthToSpace", block_shuffle<true>},
      {"Gather", gather},
      {"GatherElements", [](L l) { return make(GatherElements{l.integer("axis")}, l.inputs()); }},
      {"GatherND", gather_nd},
      {"Identity", [](L l) { return l.input(); }},
      {"NonZero",
       [](L l) {
         return convert(make(NonZero{}, {convert(l.input(), DType::boolean)}),
                        l.dtype("output_type", DType::i64));
       }},
      {"Pad", pad_operator},
      {"Range", range},
      {"Reshape", [](L l) { return make(ReshapeTo{l.flag("special_zero")}, l.inputs()); }},
      {"ShapeOf",
       [](L l) {
         return convert(make(ShapeOf{}, l.inputs()), l.dtype("output_type", DType::i64));
       }},
      {"Slice",
       [](L l) {
         return make(SliceBetween{},
                     {l.input(0), l.input(1), l.input(2), l.optional_input(4), l.input(3)});
       }},
      {"SpaceToDepth", block_shuffle<false>},
      {"Split", split},
      {"Squeeze",
       [](L l) {
         return make(Squeeze{}, {l.input(), l.optional_input(1)});
       }},
      {"StridedSlice", strided_slice},
      {"Tile", [](L l) { return make(Tile{}, l.inputs()); }},
      {"TopK", top_k},
      {"Transpose", transpose_operator},
      {"Unsqueeze", [](L l) { return make(Unsqueeze{}, l.inputs()); }},
      {"VariadicSplit", split},
  };
}

}  // namespace bitmill::openvino
