#include "ops/convolution.h"

#include "core/arithmetic.h"
#include "core/dispatch.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

Shape image_shape(Index batch, const Dims& spatial, Index channels) {
  return Shape{batch} + spatial + Shape{channels};
}

/// Calls `visit(first input pixel of the sample, output index)` for each output pixel in order.
void for_each_output(const Geometry& geometry, Index batch, auto&& visit) {
  for (Index sample = 0; sample < batch; ++sample) {
    const Index first_pixel = sample * geometry.input.product();
    for_each_index(geometry.output, [&](const Dims& index) { visit(first_pixel, index); });
  }
}

/// Puts `dilation - 1` zeros between neighbours along `axis`.
Value dilate(Value x, Index axis, Index dilation) {
  if (dilation == 1) return x;
  const Index extent = x.shape()[axis];
  const Value spread = fit_axis(split_axis(x, axis, 1), axis + 1, dilation);
  return slice(reshape(spread, x.shape().with(axis, extent * dilation)), axis, 0,
               (extent - 1) * dilation + 1);
}

}  // namespace

TensorType Convolution::infer(Value x, Value weights) const {
  require_same_dtype(x, weights);
  require_number(x.dtype());
  return {x.dtype(), result_shape(x, weights)};
}

Shape Convolution::result_shape(Value x, Value weights) const {
  require_rank(x, 3);
  require(weights.rank() == x.rank() && groups > 0 && weights.shape()[0] % groups == 0 &&
              Dims{weights.shape()[1], groups}.product() == x.shape().back(),
          "weights {} in {} groups do not fit {} channels and {} spatial axes", weights.shape(),
          groups, x.shape().back(), x.rank() - 2);
  const Dims output = geometry(x.shape(), weights.shape()).output;
  return image_shape(x.shape()[0], output, weights.shape()[0]);
}

void Convolution::evaluate(const Tensor& x, const Tensor& weights, const Tensor& y) const {
  const Geometry window_geometry = geometry(x.shape(), weights.shape());
  const Index channels = x.shape().back();
  const Index filters = y.shape().back();
  const Index group_channels = channels / groups;
  const Index group_filters = filters / groups;
  // As [kernel..., channels / groups, filters], so that the inner loop is contiguous.
  const Tensor by_tap = copy_view(
      weights, Layout::dense(weights.shape()).pick(Dims::range(2, x.rank()) + Dims{1, 0}));

  dispatch_number(y.dtype(), [&]<class T>(Tag<T>) {
    std::vector<Accumulator<T>> sums;
    T* result = y.data<T>();
    for_each_output(window_geometry, x.shape()[0], [&](Index first_pixel, const Dims& index) {
      sums.assign(filters, 0);
      window_geometry.for_each_tap(index, [&](Index tap, Index pixel) {
        const T* input = x.data<T>() + (first_pixel + pixel) * channels;
        const T* row = by_tap.data<T>() + tap * group_channels * filters;
        for (Index c = 0; c < group_channels; ++c, row += filters) {
          for (Index group = 0; group < groups; ++group) {
            const Accumulator<T> element{input[group * group_channels + c]};
            for (Index f = group * group_filters; f < (group + 1) * group_filters; ++f) {
              sums[f] += element * row[f];
            }
          }
        }
      });
      for (const Accumulator<T> sum : sums) *result++ = static_cast<T>(sum);
    });
  });
}

// Along one axis, output q * stride + p is the sum over j of x[q - j] * w[j * stride + p]. So each
// phase p is an ordinary convolution with every stride-th tap, reversed. One convolution computes
// all the phases as extra filters; interleaving them gives the result before it is cropped.
Value TransposedConvolution::expand(Value x, Value weights, Value extents) const {
  const Dims output = extents ? to_dims(extents) : Dims();
  require_rank(x, 3);
  const Index channels = x.shape().back();
  require(weights.rank() == x.rank() && weights.shape()[0] == channels && groups > 0 &&
              channels % groups == 0,
          "weights {} in {} groups do not fit {} channels and {} spatial axes", weights.shape(),
          groups, channels, x.rank() - 2);
  const Geometry g = window.complete(x.shape(), weights.shape().from(2));
  const Index rank = g.rank();
  const Index group_filters = weights.shape()[1];
  require((extra.empty() || extra.size() == rank) && (output.empty() || output.size() == rank),
          "output padding {} or output shape {} does not fit {} spatial axes", extra, output, rank);

  // To [groups, channels, filters, taps, phases, taps, phases, ...], channels and filters per
  // group.
  Dims taps;
  Dims tap_axes;
  Dims phase_axes;
  weights = split_axis(weights, 0, channels / groups);
  for (Index i = 0; i < rank; ++i) {
    const Index axis = 3 + 2 * i;
    taps.push_back(ceil_div(g.span(i), g.strides[i]));
    weights = fit_axis(dilate(weights, axis, g.dilations[i]), axis, taps[i] * g.strides[i]);
    weights = slice(split_axis(weights, axis, g.strides[i]), axis, taps[i] - 1, taps[i], -1);
    tap_axes.push_back(axis);
    phase_axes.push_back(axis + 1);
  }
  weights = reshape(transpose(weights, Dims{0} + phase_axes + Dims{2, 1} + tap_axes),
                    Shape{groups * g.strides.product() * group_filters, channels / groups} + taps);

  Window full;
  for (const Index count : taps) full.before.push_back(count - 1);
  full.after = full.before;
  Value y = make(Convolution{full, groups}, {x, weights});

  // From [batch, q..., groups, phases..., filters] to [batch, q, phase, ..., groups, filters].
  Dims order{0};
  Dims spatial = y.shape().slice(1, rank + 1);
  y = reshape(y, y.shape().first(rank + 1) + Shape{groups} + g.strides + Shape{group_filters});
  for (Index i = 0; i < rank; ++i) {
    order = order + Dims{1 + i, rank + 2 + i};
    spatial[i] *= g.strides[i];
  }
  y = reshape(transpose(y, order + Dims{rank + 1, 2 * rank + 2}),
              image_shape(x.shape()[0], spatial, groups * group_filters));

  std::vector<Index> amounts(2 * y.rank());
  for (Index i = 0; i < rank; ++i) {
    const Index whole =
        (g.input[i] - 1) * g.strides[i] + g.span(i) + (extra.empty() ? 0 : extra[i]);
    Index lead = g.before[i];
    Index extent = output.empty() ? whole - lead - g.after[i] : output[i];
    if (window.padding != Window::Padding::given) {
      if (output.empty()) extent = std::min(g.input[i] * g.strides[i], whole);
      const Index total = std::max<Index>(whole - extent, 0);
      lead = window.padding == Window::Padding::same_upper ? total / 2 : total - total / 2;
    }
    amounts[1 + i] = -lead;
    amounts[y.rank() + 1 + i] = lead + extent - spatial[i];
  }
  return make(PadBy{}, {y, {}, integers(y, amounts), {}});
}

Value GroupedConvolution::expand(std::span<const Value> inputs) const {
  require_rank(inputs[1], 4);
  const Shape& shape = inputs[1].shape();
  const Value weights = reshape(inputs[1], Shape{shape[0] * shape[1]} + shape.from(2));
  if (!transposed) return make(Convolution{window, shape[0]}, {inputs[0], weights});
  return make(TransposedConvolution{window, shape[0], extra},
              {inputs[0], weights, inputs.size() > 2 ? inputs[2] : Value()});
}

Index Pool::counted_taps(const Geometry& geometry, Index axis, Index output_index) const {
  if (count_padding && count_overhang) return geometry.kernel[axis];
  const Index low = count_padding ? -geometry.before[axis] : 0;
  const Index high = geometry.input[axis] + (count_padding ? geometry.after[axis] : 0);
  Index count = 0;
  for (Index tap = 0; tap < geometry.kernel[axis]; ++tap) {
    const Index at = geometry.source(axis, output_index, tap);
    count += at >= low && at < high ? 1 : 0;
  }
  return count;
}

TensorType Pool::infer(Value x) const {
  require_number(x.dtype());
  const Dims output = window.resolve(x.shape(), kernel).output;
  return {x.dtype(), image_shape(x.shape()[0], output, x.shape().back())};
}

void Pool::evaluate(const Tensor& x, const Tensor& y) const {
  const Geometry geometry = window.resolve(x.shape(), kernel);
  const Index channels = x.shape().back();
  dispatch_number(y.dtype(), [&]<class T>(Tag<T>) {
    using Sum = Accumulator<T>;
    dispatch_reducer<T>(reducer, [&]<class F>(F, Sum start) {
      std::vector<Sum> sums;
      T* result = y.data<T>();
      for_each_output(geometry, x.shape()[0], [&](Index first_pixel, const Dims& index) {
        sums.assign(channels, start);
        geometry.for_each_tap(index, [&](Index /*tap*/, Index pixel) {
          const T* input = x.data<T>() + (first_pixel + pixel) * channels;
          for (Sum& sum : sums) sum = F::apply(sum, Sum{*input++});
        });
        Index divisor = 1;
        for (Index axis = 0; reducer == Reducer::mean && axis < index.size(); ++axis) {
          divisor *= counted_taps(geometry, axis, index[axis]);
        }
        for (const Sum sum : sums) {
          *result++ = static_cast<T>(fn::Divide::apply(sum, static_cast<Sum>(divisor)));
        }
      });
    });
  });
}

}  // namespace bitmill
