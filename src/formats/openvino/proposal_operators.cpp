// OpenVINO's operators for two-stage detectors.
#include <cmath>
#include "formats/openvino/operators.h"
#include "ops/proposals.h"
#include "ops/suppression.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

/// ln(1000 / 16), as Detectron has it.
constexpr float kMostGrowth = 4.13516656F;

Value floats(L layer, const std::vector<float>& values) {
  return layer.graph.constant(Tensor::of({std::ssize(values)}, values));
}

Value columns(Value x, const std::vector<Index>& which) {
  return gather(x, -1, integers(x, which));
}

/// From [N, A * width, H, W] to [N, H * W * A, width].
Value per_anchor(Value x, Index width) {
  return reshaped(channels_last(as_float(x)), {0, -1, width});
}

/// `pictures` is [N, 3 or 4], with a height, a width, and one scale or two.
Value clipped(Value boxes, Value pictures, float pixel) {
  return maximum(minimum(boxes, unsqueeze(columns(pictures, {1, 0, 1, 0}), 1) - pixel), 0);
}

/// For x and then y.
Value scales_of(Value pictures) { return columns(pictures, {-1, 2}); }

/// Caffe's anchors about the first cell.
Value base_anchors(L layer, float pixel) {
  const float base = layer.real("base_size");
  const auto whole = [&](float x) { return pixel == 0 ? x : std::round(x); };
  const float centre = pixel == 0 ? 0 : (base - 1) / 2;
  std::vector<float> corners;
  for (const float ratio : layer.reals("ratio")) {
    const float width = whole(std::sqrt(base * base / ratio));
    for (const float scale : layer.reals("scale")) {
      const float x = (width * scale - pixel) / 2;
      const float y = (whole(width * ratio) * scale - pixel) / 2;
      corners.insert(corners.end(), {centre - x, centre - y, centre + x, centre + y});
    }
  }
  return reshaped(floats(layer, corners), {-1, 4});
}

Values proposal(L layer) {
  const float pixel = layer.choice<float>("framework", {{"", 1}, {"tensorflow", 0}});

  const Value grid = extents(layer.input(), {2, 3});
  const Value batch = extents(layer.input(), {0});
  Value pictures = unsqueeze(as_float(layer.input(2)), 0);
  const Value stride = scalar(layer.graph, layer.real("feat_stride"));
  Value anchors;
  if (pixel == 1) {
    anchors = reshaped(make(TileAnchors{}, {base_anchors(layer, pixel), stride, grid}), {1, -1, 4});
  } else {  // TensorFlow's first coordinate runs down.
    pictures = concat(1, {columns(pictures, {1, 0}), between(pictures, 1, 2)});
    anchors = move_axis(
        make(TileAnchors{}, {base_anchors(layer, pixel), stride, columns(grid, {1, 0})}), 0, 1);
    anchors = clipped(reshaped(anchors, {1, -1, 4}), pictures, 0);
  }
  const float shift = layer.real("box_coordinate_scale", 1);
  const float growth = layer.real("box_size_scale", 1);
  Value boxes = make(
      MoveBoxes{pixel, math::kInfinity, true},
      {anchors, per_anchor(layer.input(1), 4) / floats(layer, {shift, shift, growth, growth})});
  if (layer.flag("clip_before_nms", true)) boxes = clipped(boxes, pictures, pixel);

  const Value foreground = layer.graph.add(Split{1, 2}, {layer.input(), {}})[1];
  const BestProposals op{layer.integer("pre_nms_topn"), layer.integer("post_nms_topn"),
                         layer.real("nms_thresh"), pixel, pixel};
  const Value least = filled(scales_of(pictures) * layer.real("min_size"),
                             concat(0, {batch, integers(batch, {2})}));
  const Values best = layer.graph.add(op, {boxes, squeeze(per_anchor(foreground, 1), 2), least});
  boxes = layer.flag("clip_after_nms") ? clipped(best[0], pictures, 0) : best[0];
  if (layer.flag("normalize")) boxes = boxes / columns(pictures, {1, 0, 1, 0});

  // A real row starts with its sample's number, and the first unused one with -1.
  const Value row = positions(boxes, 1);
  const Value count = reshaped(best[2], {0, 1, 1});
  const Value owner = where(less(row, count), positions(boxes, 0), -as_index(equal(row, count)));
  return {as_type_of(reshaped(concat(2, {as_float(owner), boxes}), {-1, 5}), layer.input()),
          as_type_of(flattened(best[1]), layer.input())};
}

/// Takes inputs with a batch axis.
Values best_proposals(L layer, const Values& inputs, BestProposals op, Value least) {
  op.most_ranked = layer.integer("pre_nms_count");
  op.most_kept = layer.integer("post_nms_count");
  op.most_overlap = layer.real("nms_threshold");
  const Value boxes = make(MoveBoxes{op.side_pixel, kMostGrowth},
                           {reshaped(as_float(inputs[1]), {-1, 4}), per_anchor(inputs[2], 4)});
  return layer.graph.add(
      op, {clipped(boxes, as_float(inputs[0]), op.side_pixel), squeeze(per_anchor(inputs[3], 1), 2),
           least * layer.real("min_size")});
}

Values generate_proposals(L layer) {
  const float pixel = layer.flag("normalized", true) ? 0 : 1;
  const Values best =
      best_proposals(layer, {layer.input(0), layer.input(1), layer.input(2), layer.input(3)},
                     {.side_pixel = pixel, .overlap_pixel = pixel, .drops_small = true},
                     scales_of(as_float(layer.input())));
  const Value real =
      flattened(non_zero(flattened(less(positions(best[1], 1), unsqueeze(best[2], 1)))));
  const auto unpadded = [&](Value rows) {
    return as_type_of(gather(rows, 0, real), layer.input());
  };
  return {unpadded(reshaped(best[0], {-1, 4})), unpadded(flattened(best[1])),
          convert(best[2], layer.dtype("roi_num_type", DType::i64))};
}

Values single_image_proposals(L layer) {
  const auto batch = [&](std::size_t i) { return unsqueeze(layer.input(i), 0); };
  const Values best = best_proposals(layer, {batch(0), layer.input(1), batch(2), batch(3)},
                                     {.overlap_pixel = 0}, unsqueeze(floats(layer, {1, 1}), 0));
  return {as_type_of(squeeze(best[0], 0), layer.input()),
          as_type_of(squeeze(best[1], 0), layer.input())};
}

/// Class 0 is the background, and a region without area finds nothing.
Values detections(L layer) {
  const Value regions = unsqueeze(as_float(layer.input()), 1);
  const Value deltas =
      between(reshaped(as_float(layer.input(1)), {0, layer.integer("num_classes"), 4}), 1, 1);
  const Value boxes = make(MoveBoxes{1, layer.real("max_delta_log_wh")},
                           {regions, deltas / floats(layer, layer.reals("deltas_weights"))});
  const Value least_side = reduced(Reducer::min, between(regions, 2, 2) - between(regions, 2, 0, 2),
                                   integers(regions, {2}), false);
  const Value scores =
      where(less(0, least_side), between(as_float(layer.input(2)), 1, 1), -math::kInfinity);
  const BestDetections op{.rows = layer.integer("max_detections_per_image"),
                          .least_score = layer.real("score_threshold"),
                          .most_overlap = layer.real("nms_threshold"),
                          .pixel = 1,
                          .most_per_class = layer.integer("post_nms_count"),
                          .always_by_score = false};
  const Values best = layer.graph.add(op, {maximum(boxes, 0), scores});
  const Value classes = best[1] + as_index(less(positions(best[1], 0), best[3]));
  return {as_type_of(best[0], layer.input()), convert(classes, DType::i32),
          as_type_of(best[2], layer.input())};
}

/// The result has room for the whole feature map, even if the grid is smaller.
Value prior_grid(L layer) {
  const auto given_or = [](Value given, Value fallback) {
    return where(equal(given, 0), fallback, given);
  };
  const Value map = extents(layer.input(1), {2, 3});
  const Value grid = given_or(integers(map, {layer.integer("h", 0), layer.integer("w", 0)}), map);
  const Value strides =
      given_or(floats(layer, {layer.real("stride_x", 0), layer.real("stride_y", 0)}),
               as_float(extents(layer.input(2), {3, 2})) / as_float(columns(grid, {1, 0})));
  const Value boxes = flattened(make(TileAnchors{0.5F}, {layer.input(), strides, grid}));
  const Value room = filled(zeros_like(layer.input()), concat(0, {map, integers(map, {1, 1})}));
  const Value y = put(room, positions(boxes, 0), boxes);
  return layer.flag("flatten", true) ? reshaped(y, {-1, 4}) : y;
}

Value best_regions(L layer) {
  const Value most = integers(layer.input(), {layer.integer("max_rois", 0)});
  const Value count = minimum(most, extents(layer.input(), {0}));
  const Value best = gather(layer.input(), 0, top_k(layer.input(1), count, 0, true)[1]);
  return make(PadBy{},
              {best, {}, concat(0, {integers(best, {0}), most - count}), integers(best, {0})});
}

}  // namespace

Translations proposal_operators() {
  return {
      {"ExperimentalDetectronDetectionOutput", detections},
      {"ExperimentalDetectronGenerateProposalsSingleImage", single_image_proposals},
      {"ExperimentalDetectronPriorGridGenerator", prior_grid},
      {"ExperimentalDetectronTopKROIs", best_regions},
      {"GenerateProposals", generate_proposals},
      {"Proposal", proposal},
  };
}

}  // namespace bitmill::openvino
