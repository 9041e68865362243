#include "cpu/convolution.h"

#include "cpu/copy.h"
#include "cpu/product.h"

namespace bitmill::cpu {
namespace {

/// Writes some rows of `to`, which is `from` with zeros around it. Rows count through all samples.
void pad_rows(const Kernels& kernels, const Frame& frame, const View& from, const Pad& pad,
              const View& to, Interval rows) {
  const auto one_sample = [](const Layout& layout, Index sample, Interval part) {
    return layout.sliced(0, sample, 1).sliced(1, part.begin, part.size());
  };
  for_each_row_piece(rows, to.shape()[1], [&](Index sample, Interval band) {
    const Index top = pad.before[1];
    const Interval inside{std::clamp(top, band.begin, band.end),
                          std::clamp(top + from.shape()[1], band.begin, band.end)};
    const Pad part{pad.before.with(1, inside.begin - band.begin),
                   pad.after.with(1, band.end - inside.end)};
    const Layout target = one_sample(to.layout, sample, band);
    for_each_border(part, target, [&](const Layout& border) {
      const float zero = 0;
      Copy(Layout().broadcast_to(border.shape), border).run(kernels, &zero, frame.start(to.buffer));
    });
    if (inside.size() == 0) return;
    Copy(one_sample(from.layout, sample, inside + -top), part.interior(target))
        .run(kernels, frame.start(from.buffer), frame.start(to.buffer));
  });
}

/// A copy of the input with its padding written out, so that every window is whole.
View add_padding(const Lowering& lowering, const Pad& pad) {
  PlanBuilder& plan = lowering.plan;
  const View x = plan.view(lowering.input(0));
  const Shape shape = pad.padded(x.shape());
  const View padded = plan.temporary({DType::f32, shape});
  const auto run = [=, kernels = &lowering.kernels](const Frame& frame, Interval rows) {
    pad_rows(*kernels, frame, x, pad, padded, rows);
  };
  const auto runs =
      Partition::at_most(shape[0] * shape[1], 2 * kTaskFloats / shape.from(2).product());
  plan.add_helper("pad", x, padded, runs.pieces,
                  [=](const Frame& frame, Index task) { run(frame, runs[task]); });
  plan.offer_bands({.run = run,
                    .samples = shape[0],
                    .rows = shape[1],
                    .output = padded.buffer,
                    .input = plan.unshared_buffer(lowering.input(0)),
                    .before = pad.before[1]});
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

  const Pad pad{Dims{0} + geometry.before + Dims{0}, Dims{0} + geometry.after + Dims{0}};
  const bool pads = pad.padded(lowering.input(0).shape()) != lowering.input(0).shape();
  const View x = pads ? add_padding(lowering, pad) : lowering.plan.dense_rows(lowering.input(0));
  const Bands bands{.input = pads ? x.buffer : lowering.plan.unshared_buffer(lowering.input(0)),
                    .stride = geometry.strides[0],
                    .span = geometry.span(0)};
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
               .batches = {}},
              bands);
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
