// ONNX's operators that resample pictures, or work on regions of them.
#include "formats/onnx/operators.h"
#include "ops/regions.h"
#include "ops/resize.h"
#include "ops/sampling.h"
#include "ops/suppression.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;

Resize::Filter filter_of(N node) {
  using enum Resize::Filter;
  return node.choice<Resize::Filter>(
      "mode", {{"nearest", nearest}, {"linear", linear}, {"bilinear", linear}, {"cubic", cubic}});
}

/// Upsample, and Resize in opset 10.
Value upsample(N node) {
  const Resize op{filter_of(node), Resize::Mapping::asymmetric, Resize::Rounding::up_if_shrinking};
  return make(op, {node.input(), node.attribute_or_input("scales", 9, 1), {}, {}, {}});
}

Value resize(N node) {
  if (node.opset < 11) return upsample(node);
  using enum Resize::Mapping;
  using enum Resize::Rounding;
  using enum Resize::Fit;

  const Resize op{
      filter_of(node),
      node.choice<Resize::Mapping>("coordinate_transformation_mode",
                                   {{"half_pixel", half_pixel},
                                    {"half_pixel_symmetric", half_pixel_symmetric},
                                    {"pytorch_half_pixel", pytorch_half_pixel},
                                    {"tf_half_pixel_for_nn", tf_half_pixel},
                                    {"align_corners", align_corners},
                                    {"asymmetric", asymmetric},
                                    {"tf_crop_and_resize", crop}}),
      node.choice<Resize::Rounding>("nearest_mode", {{"round_prefer_floor", half_down},
                                                     {"round_prefer_ceil", half_up},
                                                     {"floor", down},
                                                     {"ceil", up}}),
      node.choice<Resize::Fit>(
          "keep_aspect_ratio_policy",
          {{"stretch", stretch}, {"not_larger", within}, {"not_smaller", cover}}),
      node.real("cubic_coeff_a", -0.75F),
      node.flag("exclude_outside"),
      node.flag("antialias") ? Resize::Antialias::shrinking_axes : Resize::Antialias::none,
      false,
      node.real("extrapolation_value", 0)};
  return make(op, {node.input(), node.optional_input(2), node.optional_input(3),
                   node.constant("axes"), op.mapping == crop ? node.optional_input(1) : Value()});
}

Value grid_sample(N node) {
  using enum GridSample::Filter;
  using enum GridSample::Outside;
  const GridSample op{
      node.choice<GridSample::Filter>("mode", {{"linear", linear},
                                               {"bilinear", linear},
                                               {"nearest", nearest},
                                               {"cubic", cubic},
                                               {"bicubic", cubic}}),
      node.choice<GridSample::Outside>(
          "padding_mode", {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
      node.flag("align_corners")};
  return channels_first(make(op, {channels_last(node.input()), node.input(1)}));
}

Value non_max_suppression(N node) {
  const auto given_or = [&](std::size_t index, auto fallback) {
    return node.optional_input(index) ? node.input(index) : scalar(node.graph, fallback);
  };
  return make(NonMaxSuppression{node.flag("center_point_box")},
              {node.input(0), node.input(1), given_or(2, Index{0}), given_or(3, 0.F),
               given_or(4, -math::kInfinity), scalar(node.graph, 0.F)});
}

Value roi_align(N node) {
  using enum RoiAlign::Mode;
  const RoiAlign op{
      {node.integer("output_height", 1), node.integer("output_width", 1)},
      node.integer("sampling_ratio", 0),
      node.real("spatial_scale", 1),
      node.choice<bool>("coordinate_transformation_mode",
                        {{"half_pixel", node.opset >= 16}, {"output_half_pixel", false}}),
      node.choice<RoiAlign::Mode>("mode", {{"avg", mean}, {"max", max_term}})};
  return channels_first(make(op, {channels_last(node.input()), node.input(1), node.input(2)}));
}

Value max_roi_pool(N node) {
  const Value regions = node.input(1);
  return channels_first(make(
      RoiPool{node.dims("pooled_shape"), node.real("spatial_scale", 1)},
      {channels_last(node.input()), between(regions, 1, 1), as_index(between(regions, 1, 0, 1))}));
}

}  // namespace

Translations image_operators() {
  return {
      {"AffineGrid", [](N n) { return make(AffineGrid{n.flag("align_corners")}, n.inputs()); }},
      {"GridSample", grid_sample},
      {"MaxRoiPool", max_roi_pool},
      {"NonMaxSuppression", non_max_suppression},
      {"Resize", resize},
      {"RoiAlign", roi_align},
      {"Upsample", upsample},
  };
}

}  // namespace bitmill::onnx
