// OpenVINO's operators that resample pictures, or pool regions of them.
#include "formats/openvino/operators.h"
#include "ops/colour.h"
#include "ops/regions.h"
#include "ops/resize.h"
#include "ops/sampling.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

Resize resize_of(L layer) {
  using enum Resize::Filter;
  using enum Resize::Mapping;
  using enum Resize::Rounding;
  Resize op{layer.choice<Resize::Filter>("mode", {{"nearest", nearest},
                                                  {"linear", linear},
                                                  {"linear_onnx", linear},
                                                  {"cubic", cubic},
                                                  {"bilinear_pillow", linear},
                                                  {"bicubic_pillow", cubic}}),
            layer.choice<Resize::Mapping>("coordinate_transformation_mode",
                                          {{"half_pixel", half_pixel},
                                           {"pytorch_half_pixel", pytorch_half_pixel},
                                           {"asymmetric", asymmetric},
                                           {"tf_half_pixel_for_nn", tf_half_pixel},
                                           {"align_corners", align_corners}}),
            layer.choice<Resize::Rounding>("nearest_mode", {{"round_prefer_floor", half_down},
                                                            {"round_prefer_ceil", half_up},
                                                            {"floor", down},
                                                            {"ceil", up},
                                                            {"simple", up_if_shrinking}})};
  op.cubic_coefficient = layer.real("cube_coeff", -0.75F);
  op.keep_equal_lengths = true;
  if (layer.opset < 4) {
    op.mapping = layer.flag("align_corners", true) ? align_corners : asymmetric;
    op.rounding = up_if_shrinking;
  }
  if (layer.text("mode").ends_with("pillow")) {
    op.mapping = whole_pixels;
    op.exclude_outside = true;
    op.antialias = Resize::Antialias::shrinking_axes;
  } else if (layer.flag("antialias") && equal_ignoring_case(layer.text("mode"), "linear")) {
    op.exclude_outside = true;
    op.antialias = Resize::Antialias::all_axes;
  }
  return op;
}

Value interpolate(L layer) {
  // The lists of pads may be short.
  const auto padded = [&](Value x, const char* name, bool before) {
    const Dims amounts = layer.dims(name);
    for (Index axis = 0; axis < amounts.size(); ++axis) {
      if (amounts[axis] != 0) {
        x = make(PadBy{}, {x,
                           {},
                           integers(x, {before ? amounts[axis] : 0, before ? 0 : amounts[axis]}),
                           integers(x, {axis})});
      }
    }
    return x;
  };
  const Value x = padded(padded(layer.input(), "pads_begin", true), "pads_end", false);
  const bool by_size =
      layer.choice<bool>("shape_calculation_mode", {{"sizes", true}, {"scales", false}});
  const bool has_both = layer.opset < 11;
  const Value given = layer.input(has_both && !by_size ? 2 : 1);
  const Value axes = layer.opset < 4 ? layer.list("axes") : layer.optional_input(has_both ? 3 : 2);
  return make(resize_of(layer),
              {x, by_size ? Value() : given, by_size ? given : Value(), axes, {}});
}

/// Runs an operator that takes float32 pictures with channels last.
Value on_pixels(const Op& op, Value x, const Values& others) {
  return as_type_of(channels_first(make(op, joined({channels_last(as_float(x))}, others))), x);
}

Value grid_sample(L layer) {
  using enum GridSample::Filter;
  using enum GridSample::Outside;
  const GridSample op{
      layer.choice<GridSample::Filter>(
          "mode", {{"bilinear", linear}, {"nearest", nearest}, {"bicubic", cubic}}),
      layer.choice<GridSample::Outside>(
          "padding_mode", {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
      layer.flag("align_corners")};
  return on_pixels(op, layer.input(), {as_float(layer.input(1))});
}

Value roi_align(L layer) {
  const auto [half_pixel, shift] = layer.choice<std::pair<bool, float>>(
      "aligned_mode",
      {{"asymmetric", {false, 0}}, {"half_pixel_for_nn", {true, 0}}, {"half_pixel", {true, 0.5F}}});
  const RoiAlign op{{layer.integer("pooled_h"), layer.integer("pooled_w")},
                    layer.integer("sampling_ratio"),
                    layer.real("spatial_scale"),
                    half_pixel,
                    layer.choice<RoiAlign::Mode>(
                        "mode", {{"avg", RoiAlign::Mode::mean}, {"max", RoiAlign::Mode::max}})};
  return on_pixels(op, layer.input(), {as_float(layer.input(1)) + shift, layer.input(2)});
}

/// Splits rows of (sample, region). A row that starts with -1 is unused, and gives zeros.
Value on_listed_regions(L layer, const Op& op, const Values& others = {}) {
  const Value rows = as_float(layer.input(1));
  const Value owners = as_index(between(rows, 1, 0, 1));
  const Value y =
      on_pixels(op, layer.input(), joined({between(rows, 1, 1), maximum(owners, 0)}, others));
  const Value ended = make(Accumulate{Reducer::min}, {owners, integers(owners, {0})});
  return where(reshaped(less(ended, 0), {0, 1, 1, 1}), 0, y);
}

Value roi_pool(L layer) {
  const Dims bins = layer.has("pooled_h")
                        ? Dims{layer.integer("pooled_h"), layer.integer("pooled_w")}
                        : layer.dims("output_size");
  return on_listed_regions(
      layer, RoiPool{bins, layer.real("spatial_scale"),
                     layer.choice<bool>("method", {{"max", false}, {"bilinear", true}})});
}

template <bool Deformable>
Value position_sensitive_pool(L layer) {
  using enum PositionSensitivePool::Mode;
  const PositionSensitivePool op{Deformable
                                     ? deformed
                                     : layer.choice<PositionSensitivePool::Mode>(
                                           "mode", {{"average", pixels}, {"bilinear", bilinear}}),
                                 layer.integer("output_dim"),
                                 layer.integer("group_size", 1),
                                 {std::max<Index>(layer.integer("spatial_bins_y", 1), 1),
                                  std::max<Index>(layer.integer("spatial_bins_x", 1), 1)},
                                 layer.real("spatial_scale")};
  return on_listed_regions(
      layer, op,
      {layer.optional_input(2) ? as_float(layer.input(2)) * layer.real("trans_std", 1) : Value()});
}

/// Each region is read from the level that suits its size. At the others it lies far outside.
Values pyramid_features(L layer) {
  const Value regions = as_float(layer.input());
  const Values maps = layer.inputs_from(1);
  const Dims scales = layer.dims("pyramid_scales");
  require(!maps.empty() && scales.size() >= std::ssize(maps), "there are {} scales for {} levels",
          scales.size(), maps.size());
  const Value sides = between(regions, 1, 2) - between(regions, 1, 0, 2);
  const Value area = between(sides, 1, 0, 1) * between(sides, 1, 1);
  const Value wanted =
      function_of<fn::Floor>(2 + logarithm(square_root(area) / 224 + 1e-6) / std::numbers::ln2);
  const Value level = where(less(0, area), clamp(wanted, 0, maps.size() - 1), -1);
  Value sum;
  for (Index i = 0; i < std::ssize(maps); ++i) {
    const auto scale = static_cast<float>(scales[i]);
    const RoiAlign op{Dims::filled(2, layer.integer("output_size")),
                      layer.integer("sampling_ratio"), 1 / scale, false};
    const Value own =
        where(equal(level, i), regions - (layer.flag("aligned") ? scale / 2 : 0), -16 * scale);
    const Value features = on_pixels(op, maps[i], {own, as_index(zeros_like(area))});
    sum = sum ? sum + features : features;
  }
  return {sum, layer.input()};
}

template <bool Interleaved, bool BlueFirst>
Value colour(L layer) {
  return make(YuvToRgb{Interleaved, BlueFirst}, layer.inputs());
}

}  // namespace

Translations image_operators() {
  return {
      {"DeformablePSROIPooling", position_sensitive_pool<true>},
      {"ExperimentalDetectronROIFeatureExtractor", pyramid_features},
      {"GridSample", grid_sample},
      {"I420toBGR", colour<false, true>},
      {"I420toRGB", colour<false, false>},
      {"Interpolate", interpolate},
      {"NV12toBGR", colour<true, true>},
      {"NV12toRGB", colour<true, false>},
      {"PSROIPooling", position_sensitive_pool<false>},
      {"ROIAlign", roi_align},
      {"ROIPooling", roi_pool},
  };
}

}  // namespace bitmill::openvino
