#include "cpu/convolution.h"

#include "cpu/copy.h"
#include "cpu/product.h"

namespace bitmill::cpu {
namespace {

/// Writes rows of `to`, which is `from` with the zero point around it. Rows count through all
/// samples.
class Padder {
 public:
  struct Part {
    Copy copy;
    bool is_border;
  };

  Padder(const Kernels& kernels, const Layer& layer, const View& from, const Pad& pad,
         const View& to)
      : kernels_(&kernels), layer_(layer), from_(from), pad_(pad), to_(to) {}

  void for_each_part(Interval rows, auto&& visit) const {
    const auto one_sample = [](const Layout& layout, Index sample, Interval part) {
      return layout.sliced(0, sample, 1).sliced(1, part.begin, part.size());
    };
    for_each_row_piece(rows, to_.shape()[1], [&](Index sample, Interval band) {
      const Index top = pad_.before[1];
      const Interval inside{std::clamp(top, band.begin, band.end),
                            std::clamp(top + from_.shape()[1], band.begin, band.end)};
      const Pad part{pad_.before.with(1, inside.begin - band.begin),
                     pad_.after.with(1, band.end - inside.end)};
      const Layout target = one_sample(to_.layout, sample, band);
      for_each_border(part, target, [&](const Layout& border) {
        visit(Part{{Layout().broadcast_to(border.shape), border, from_.dtype, to_.dtype}, true});
      });
      if (inside.size() > 0) {
        visit(Part{{one_sample(from_.layout, sample, inside + -top), part.interior(target),
                    from_.dtype, to_.dtype},
                   false});
      }
    });
  }

  void write(const Frame& frame, const Part& part) const {
    const std::int32_t fill =
        layer_.zero_point(frame);  // Its first byte is the code, and 0 is 0.F too.
    part.copy.run(*kernels_,
                  part.is_border ? static_cast<const void*>(&fill) : frame.start(from_.buffer),
                  frame.start(to_.buffer));
  }

 private:
  const Kernels* kernels_;
  Layer layer_;
  View from_;
  Pad pad_;
  View to_;
};

/// A copy of the input with its padding written out, so that every window is whole, and with
/// the elements that the kernel reads.
View add_padding(const Lowering& lowering, const Layer& layer, const Pad& pad) {
  PlanBuilder& plan = lowering.plan;
  const Value input = lowering.input(0);
  const View x = input.dtype() == layer.left_dtype() ? plan.view(input) : plan.dense_rows(input);
  const Shape shape = pad.padded(x.shape());
  const View padded = plan.temporary({layer.left_dtype(), shape});
  const Padder padder(lowering.kernels, layer, x, pad, padded);
  const auto run = [padder](const Frame& frame, Interval rows) {
    padder.for_each_part(rows, [&](const Padder::Part& part) { padder.write(frame, part); });
  };
  const auto runs = Partition::at_most(
      shape[0] * shape[1],
      2 * kTaskFloats * kWordBytes / (shape.from(2).product() * size_of(padded.dtype)));
  std::vector<Padder::Part> parts;  // For a small tensor, finding them takes longer than copying.
  if (runs.pieces == 1) {
    padder.for_each_part(runs[0], [&](const Padder::Part& part) { parts.push_back(part); });
  }
  plan.add_helper("pad", x, padded, runs.pieces, [=](const Frame& frame, Index task) {
    if (parts.empty()) run(frame, runs[task]);
    for (const Padder::Part& part : parts) padder.write(frame, part);
  });
  plan.offer_bands({.run = run,
                    .samples = shape[0],
                    .rows = shape[1],
                    .output = padded.buffer,
                    .input = plan.unshared_buffer(lowering.input(0)),
                    .before = pad.before[1]});
  return padded;
}

/// One window's taps, counted in elements. Neighbours in memory become one segment.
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

View pack_filters(const Lowering& lowering, const Layer& layer, const Panels& panels, Index groups,
                  const std::vector<Index>& runs) {
  const Value weights = lowering.input(1);
  const Index filters = weights.shape()[0] / groups;
  if (!layer.is_integer()) {
    return lowering.plan.packed(
        weights, fmt::format("convolution/{}", groups), groups * panels.floats(),
        [=, matrix = by_tap(Layout::dense(weights.shape()))](const void* source, float* target) {
          for (Index group = 0; group < groups; ++group) {
            panels.pack(source, matrix.sliced(matrix.rank() - 1, group * filters, filters),
                        target + group * panels.floats());
          }
        });
  }
  return layer.packed(
      lowering, fmt::format("convolution/{}/{}", groups, fmt::join(runs, ",")),
      groups * panels.floats(), 1,
      [=, kernels = &lowering.kernels](const std::uint8_t* source, const Layout& layout,
                                       const std::int32_t* zeros, float* target, Index /*task*/) {
        const Tensor matrix = codes_by_tap(*kernels, source, layout);
        const Codes codes{matrix.data<std::uint8_t>(), groups * filters, zeros};
        for (Index group = 0; group < groups; ++group) {
          for (Index panel = 0; panel < panels.count(); ++panel) {
            layer.pack(codes.from(0, group * filters), runs, panels, panel,
                       target + group * panels.floats());
          }
        }
      });
}

/// A product whose rows are the windows, read where they lie. The last word of a segment may reach
/// past it, where the weights are zero.
void lower_direct(const Lowering& lowering, const Geometry& geometry, Index groups) {
  PlanBuilder& plan = lowering.plan;
  const Layer layer(lowering);
  const Value input = lowering.input(0);
  const Index channels = lowering.input(1).shape()[1];
  const Pad pad{Dims{0} + geometry.before + Dims{0}, Dims{0} + geometry.after + Dims{0}};
  const bool copies =
      pad.padded(input.shape()) != input.shape() || input.dtype() != layer.left_dtype();
  View x = copies ? add_padding(lowering, layer, pad) : plan.dense_rows(input);
  if (channels % layer.dots().per_word != 0) x = plan.with_slack(x);
  const Bands bands{.input = copies ? x.buffer : plan.unshared_buffer(input),
                    .stride = geometry.strides[0],
                    .span = geometry.span(0)};
  Layout windows = x.layout.first(geometry.rank() + 1);
  for (Index axis = 0; axis < geometry.rank(); ++axis) {
    windows = windows.sliced(axis + 1, 0, geometry.output[axis], geometry.strides[axis]);
  }

  std::vector<Segment> segments = window_segments(geometry, x.layout, channels);
  std::vector<Index> runs;
  Index depth = 0;
  for (Segment& segment : segments) {
    runs.push_back(segment.length);
    segment = {segment.offset * size_of(x.dtype), layer.words(segment.length)};
    depth += segment.length;
  }
  if (channels % layer.dots().per_word == 0) runs = {geometry.kernel.product() * channels};
  const Panels panels = layer.panels(depth, lowering.group.shape().back() / groups);
  add_product(lowering, "convolution",
              {.layer = layer,
               .left = x.with(windows),
               .segments = segments,
               .groups = groups,
               .group_shift = channels * size_of(x.dtype),
               .right = pack_filters(lowering, layer, panels, groups, runs).buffer,
               .panels = panels},
              bands);
}

}  // namespace

void lower_convolution(const Lowering& lowering) {
  const auto* integer = lowering.group.root->op.as<IntegerConvolution>();
  const Convolution& convolution =
      integer != nullptr ? integer->plain : *lowering.group.root->op.as<Convolution>();
  const Shape& weights = lowering.input(1).shape();
  const Geometry geometry = convolution.geometry(lowering.input(0).shape(), weights);
  if (weights[1] == 1 && weights[0] == convolution.groups && convolution.groups > 1) {
    return lower_depthwise(lowering, geometry);
  }
  const Index tile =
      convolution.groups == 1 ? choose_winograd_tile(geometry, weights[1], weights[0]) : 0;
  if (tile > 0 && integer == nullptr) return lower_winograd(lowering, geometry, tile);
  // On codes it is exact, so it may depend on the CPU. It needs pairs, and four times each sum in
  // an int32.
  if (tile > 0 && Layer(lowering).left_dtype() == DType::u16 &&
      weights[1] * 9 * 255 * 255 < Index{1} << 29) {
    return lower_winograd(lowering, geometry, 2);
  }
  lower_direct(lowering, geometry, convolution.groups);
}

}  // namespace bitmill::cpu
