#include "cpu/convolution.h"

#include "cpu/copy.h"
#include "cpu/product.h"

namespace bitmill::cpu {
namespace {

/// The input with its padding written out, so that every window is whole.
View padded_input(const Lowering& lowering, const Geometry& geometry) {
  PlanBuilder& plan = lowering.plan;
  const Value x = lowering.input(0);
  const Pad pad{Dims{0} + geometry.before + Dims{0}, Dims{0} + geometry.after + Dims{0}};
  const TensorType type{DType::f32, pad.padded(x.shape())};
  if (type.shape == x.shape()) return plan.dense_rows(x);

  static const ConstantPtr kZero = Constant::of(Tensor::of<float>({}, {0}));
  const View padded = plan.temporary(type);
  Copies copies(lowering.kernels);
  copies.add_padded(plan.view(x), plan.constant(kZero), pad, padded);
  plan.add_helper("pad", type, copies.tasks(), copies);
  return padded;
}

/// One window's taps; neighbours in memory become one segment.
std::vector<Segment> window_segments(const Geometry& geometry, const Layout& x, Index channels) {
  Dims tap_strides = geometry.dilations;
  for (Index axis = 0; axis < geometry.rank(); ++axis) tap_strides[axis] *= x.strides[axis + 1];
  std::vector<Segment> segments;
  for_each_index(geometry.kernel, [&](const Dims& tap) {
    const Index offset = dot(tap, tap_strides);
    if (segments.empty() || segments.back().offset + segments.back().length != offset) {
      segments.push_back({offset, 0});
    }
    segments.back().length += channels;
  });
  return segments;
}

/// A product whose rows are the windows, read where they lie.
void lower_direct(const Lowering& lowering, const Geometry& geometry, Index groups) {
  const Value weights = lowering.input(1);
  const Index channels = weights.shape()[1];
  const Index filters = weights.shape()[0] / groups;
  const Panels panels(lowering.kernels, geometry.kernel.product() * channels, filters);

  const View x = padded_input(lowering, geometry);
  Layout windows = x.layout.first(geometry.rank() + 1);
  for (Index axis = 0; axis < geometry.rank(); ++axis) {
    windows = windows.sliced(axis + 1, 0, geometry.output[axis], geometry.strides[axis]);
  }
  const View packed = lowering.plan.packed(
      weights, fmt::format("convolution/{}", groups), groups * panels.floats(),
      [=, matrix = weights_by_tap(weights.shape())](const float* source, float* target) {
        for (Index group = 0; group < groups; ++group) {
          panels.pack(source, matrix.sliced(matrix.rank() - 1, group * filters, filters),
                      target + group * panels.floats());
        }
      });
  add_product(lowering, "convolution",
              {.left = x.buffer,
               .rows = windows,
               .segments = window_segments(geometry, x.layout, channels),
               .groups = groups,
               .group_shift = channels,
               .right = packed.buffer,
               .panels = panels,
               .batches = {}});
}

}  // namespace

void lower_convolution(const Lowering& lowering) {
  const Convolution& convolution = *lowering.group.root->op.as<Convolution>();
  const Shape& weights = lowering.input(1).shape();
  const Geometry geometry = convolution.geometry(lowering.input(0).shape(), weights);
  if (weights[1] == 1 && weights[0] == convolution.groups && convolution.groups > 1) {
    return lower_depthwise(lowering, geometry);
  }
  if (convolution.groups == 1) {
    const Index tile = choose_winograd_tile(geometry, weights[1], weights[0]);
    if (tile > 0) return lower_winograd(lowering, geometry, tile);
  }
  lower_direct(lowering, geometry, convolution.groups);
}

}  // namespace bitmill::cpu
