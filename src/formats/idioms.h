// Formulas that several formats need. They work before types are known.
#pragma once

#include "ops/formulas.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/shaping.h"

namespace bitmill {

inline Value required(Value operand, std::string_view name) {
  require(static_cast<bool>(operand), "{} is missing", name);
  return operand;
}

inline Values joined(Values a, const Values& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Types.

template <class T>
Value scalar(Graph& graph, T number) {
  return graph.constant(Tensor::of<T>({}, {number}));
}
inline Value as_float(Value x) { return convert(x, DType::f32); }
inline Value as_index(Value x) { return convert(x, DType::i64); }
inline Value as_type_of(Value x, Value model) { return make(ConvertLike{}, {x, model}); }

// Shapes.

inline Value shape_of(Value x) { return make(ShapeOf{}, {x}); }
inline Value element_count(Value x) {
  return make(ReduceOver{Reducer::product, false}, {shape_of(x), {}});
}
inline Value gather(Value x, Index axis, Value indices) { return make(Gather{axis}, {x, indices}); }
/// The extents of some axes, as a list.
inline Value extents(Value x, const std::vector<Index>& axes) {
  return gather(shape_of(x), 0, integers(x, axes));
}
inline Value concat(Index axis, Values parts) { return make(Concat{axis}, std::move(parts)); }
inline Value reshaped_to(Value x, Value shape) { return make(ReshapeTo{false}, {x, shape}); }
/// In `shape`, 0 is the input's own extent, and -1 is whatever is left.
inline Value reshaped(Value x, const std::vector<Index>& shape) {
  return make(ReshapeTo{}, {x, integers(x, shape)});
}
inline Value flattened(Value x) { return reshaped_to(x, element_count(x)); }
inline Value as_scalar_tensor(Value x) { return reshaped(x, std::vector<Index>()); }
inline Value unsqueeze(Value x, Index axis) { return make(Unsqueeze{}, {x, integers(x, {axis})}); }
inline Value squeeze(Value x, Index axis) { return make(Squeeze{}, {x, integers(x, {axis})}); }
inline Value permuted(Value x, const Dims& order) { return make(Transpose{order}, {x}); }
inline Value transposed_if(bool wanted, Value x) {
  return wanted ? make(TransposeMatrices{}, {x}) : x;
}
inline Value filled(Value number, Value shape) { return make(BroadcastWith{}, {number, shape}); }
inline Value zeros_like(Value x) { return filled(literal(x, 0), shape_of(x)); }

/// Python's x[start:end] along `axis`.
inline Value between(Value x, Index axis, Index start,
                     Index end = std::numeric_limits<Index>::max()) {
  return make(SliceBetween{},
              {x, integers(x, {start}), integers(x, {end}), integers(x, {axis}), {}});
}

/// A length of -1 takes all the rest.
inline Value sliced_by_lengths(Value x, Value starts, Value lengths) {
  const Value ends = where(less(lengths, 0), shape_of(x), as_index(starts) + as_index(lengths));
  return make(SliceBetween{}, {x, as_index(starts), ends, {}, {}});
}

/// Bit i of the mask, for each axis i.
inline Dims mask_bits(Index mask) {
  Dims bits = Dims::range(0, kMaxRank);
  for (Index& bit : bits) bit = mask >> bit & 1;
  return bits;
}

/// 0, 1, ..., count - 1, in the type of `count`.
inline Value up_to(Value count) {
  return make(Range{}, {literal(count, 0), count, literal(count, 1)});
}

inline Value non_zero(Value x) { return make(NonZero{}, {convert(x, DType::boolean)}); }

// Whole operators.

/// With no axes, it is `x` itself.
inline Value reduced(Reducer reducer, Value x, Value axes, bool keep_axes = true) {
  return make(ReduceOver{reducer, keep_axes, kMaxRank}, {x, axes});
}

inline Resize tensorflow_resize(Resize::Filter filter, bool aligns_corners, bool has_half_pixels) {
  if (aligns_corners) return {filter, Resize::Mapping::align_corners, Resize::Rounding::half_up};
  const Resize::Mapping halves = filter == Resize::Filter::nearest ? Resize::Mapping::tf_half_pixel
                                                                   : Resize::Mapping::half_pixel;
  return {filter, has_half_pixels ? halves : Resize::Mapping::asymmetric, Resize::Rounding::down};
}

/// Where the index is out of range, everything is `off`.
Value one_hot(Value indices, Value depth, Value on, Value off, Index axis);
/// Reverses the first `lengths[sample]` steps of each sample.
Value reverse_sequences(Value x, Value lengths, Index batch_axis, Index time_axis);
/// The values and their int64 positions.
Values top_k(Value x, Value count, Index axis, bool largest);
/// The distinct slices along `axis` (or elements), then the results of `DistinctRows`.
Values distinct(Value x, std::optional<Index> axis, bool sorted);
/// A copy of `x` with `updates` at the row-major `positions`, which have their shape.
Value put(Value x, Value positions, Value updates);

}  // namespace bitmill
