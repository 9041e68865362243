// OpenVINO's operators that make, convert and rearrange tensors.
#include "formats/openvino/operators.h"
#include "ops/shuffles.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

Value broadcast_operator(L layer) {
  const bool is_explicit = layer.choice<bool>(
      "mode", {{"numpy", false}, {"bidirectional", false}, {"explicit", true}, {"none", true}});
  const Value shape = layer.input(1);
  return filled(is_explicit ? make(PlaceAxes{}, {layer.input(), layer.input(2), shape_of(shape)})
                            : layer.input(),
                shape);
}

/// The lists include the batch axis.
template <bool ToSpace>
Value batch_shuffle(L layer) {
  const auto list = [&](std::size_t index) { return between(as_index(layer.input(index)), 0, 1); };
  return make(BatchShuffle{ToSpace}, {layer.input(), {}, list(1), concat(0, {list(2), list(3)})});
}

Value eye(L layer) {
  const auto number = [&](std::size_t index) {
    return as_scalar_tensor(as_index(layer.input(index)));
  };
  const Value y = convert(equal(unsqueeze(up_to(number(0)), 1) + number(2), up_to(number(1))),
                          layer.dtype("output_type"));
  return layer.optional_input(3) ? filled(y, concat(0, {as_index(layer.input(3)), shape_of(y)}))
                                 : y;
}

Values promote(L layer) {
  return layer.graph.add(Promote{layer.flag("pytorch_scalar_promotion"),
                                 layer.dtype("u64_integer_promotion_target", DType::f32)},
                         layer.inputs());
}

/// An axis that is longer than one stays.
Value squeeze_operator(L layer) {
  return make(Squeeze{true}, {layer.input(), layer.optional_input(1)});
}

template <bool ToSpace>
Value block_shuffle(L layer) {
  const bool blocks_first =
      layer.choice<bool>("mode", {{"blocks_first", true}, {"depth_first", false}});
  return channels_first(make(BlockShuffle{layer.integer("block_size", 1), ToSpace, blocks_first},
                             {channels_last(layer.input())}));
}

Value pad_operator(L layer) {
  using enum PadBy::Mode;
  const PadBy op{layer.choice<PadBy::Mode>(
      "pad_mode",
      {{"constant", constant}, {"edge", edge}, {"reflect", reflect}, {"symmetric", symmetric}})};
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
  return layer.graph.add(Split{layer.known_integer(1), layer.output_count()},
                         {layer.input(), layer.optional_input(2)});
}

Value strided_slice(L layer) {
  const StridedSlice op{layer.dims("begin_mask"), layer.dims("end_mask"),
                        layer.dims("new_axis_mask"), layer.dims("shrink_axis_mask"),
                        layer.dims("ellipsis_mask")};
  return make(op, {layer.input(0), layer.input(1), layer.input(2), layer.optional_input(3)});
}

Value transpose_operator(L layer) {
  const Dims order = to_dims(layer.known_input(1));
  return make(order.empty() ? Op(ReverseAxes{}) : Op(Transpose{order}), {layer.input()});
}

}  // namespace

Translations tensor_operators() {
  return {
      {"BatchToSpace", batch_shuffle<true>},
      {"Broadcast", broadcast_operator},
      {"Concat", [](L l) { return make(Concat{l.integer("axis")}, l.inputs()); }},
      {"Convert", [](L l) { return convert(l.input(), l.dtype("destination_type")); }},
      {"ConvertLike", [](L l) { return make(ConvertLike{}, l.inputs()); }},
      {"ConvertPromoteTypes", promote},
      {"DepthToSpace", block_shuffle<true>},
      {"Eye", eye},
      {"Identity", [](L l) { return l.input(); }},
      {"Pad", pad_operator},
      {"Range", range},
      {"Reshape", [](L l) { return make(ReshapeTo{l.flag("special_zero")}, l.inputs()); }},
      {"Roll", [](L l) { return make(Roll{}, l.inputs()); }},
      {"ShapeOf",
       [](L l) {
         return convert(make(ShapeOf{}, l.inputs()), l.dtype("output_type", DType::i64));
       }},
      {"ShuffleChannels",
       [](L l) {
         return make(ChannelShuffle{l.integer("axis", 1), l.integer("group", 1)}, l.inputs());
       }},
      {"Slice",
       [](L l) {
         return make(SliceBetween{},
                     {l.input(0), l.input(1), l.input(2), l.optional_input(4), l.input(3)});
       }},
      {"SpaceToBatch", batch_shuffle<false>},
      {"SpaceToDepth", block_shuffle<false>},
      {"Split", split},
      {"Squeeze", squeeze_operator},
      {"StridedSlice", strided_slice},
      {"Tile", [](L l) { return make(Tile{}, l.inputs()); }},
      {"Transpose", transpose_operator},
      {"Unsqueeze", [](L l) { return make(Unsqueeze{}, l.inputs()); }},
      {"VariadicSplit", split},
  };
}

}  // namespace bitmill::openvino
