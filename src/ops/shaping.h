// Operators that take shapes, axes and bounds as tensors, or that need their input's rank.
// Each becomes the primitives of movement.h once those are known.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// The extents of axes [start, end) as int64. Both count from the back if negative, and clamp.
struct ShapeOf {
  static constexpr std::string_view name = "ShapeOf";
  Index start = 0;
  Index end = kMaxRank;
  BITMILL_ATTRIBUTES(start, end);

  Value expand(Value x) const;
};

/// start, start + step, ..., short of `limit`.
struct Range {
  static constexpr std::string_view name = "Range";
  static constexpr bool computes = true;
  static constexpr int first_known_input = 0;

  Value expand(Value start, Value limit, Value step) const;
};

/// One extent may be -1, for whatever is left.
struct ReshapeTo {
  static constexpr std::string_view name = "ReshapeTo";
  static constexpr int first_known_input = 1;
  bool zero_copies = true;  ///< An extent of 0 means the input's own.
  BITMILL_ATTRIBUTES(zero_copies);

  Value expand(Value x, Value shape) const;
};

/// A matrix: the axes before `axis`, by the rest.
struct Flatten {
  static constexpr std::string_view name = "Flatten";
  Index axis = 1;
  BITMILL_ATTRIBUTES(axis);

  Value expand(Value x) const;
};

/// Removes `axes`, or else every axis of length one.
struct Squeeze {
  static constexpr std::string_view name = "Squeeze";
  static constexpr int first_known_input = 1;
  bool is_lenient = false;  ///< An axis that is longer than one stays, and is no error.
  BITMILL_ATTRIBUTES(is_lenient);

  Value expand(Value x, Value axes) const;
};

/// Inserts axes of length one, numbered as in the result.
struct Unsqueeze {
  static constexpr std::string_view name = "Unsqueeze";
  static constexpr int first_known_input = 1;

  Value expand(Value x, Value axes) const;
};

struct MoveAxis {
  static constexpr std::string_view name = "MoveAxis";
  Index from = 0;
  Index to = 0;
  BITMILL_ATTRIBUTES(from, to);

  Value expand(Value x) const;
};

/// Swaps the last two axes. A vector stays as it is.
struct TransposeMatrices {
  static constexpr std::string_view name = "TransposeMatrices";

  Value expand(Value x) const { return x.rank() < 2 ? x : MoveAxis{-1, -2}.expand(x); }
};

struct ReverseAxes {
  static constexpr std::string_view name = "ReverseAxes";

  Value expand(Value x) const;
};

/// Broadcasts `x` and `shape` against each other.
struct BroadcastWith {
  static constexpr std::string_view name = "BroadcastWith";
  static constexpr int first_known_input = 1;

  Value expand(Value x, Value shape) const;
};

struct Tile {
  static constexpr std::string_view name = "Tile";
  static constexpr int first_known_input = 1;

  Value expand(Value x, Value repeats) const;
};

/// Python's x[start:end:step] on each of `axes`. The last two inputs are optional.
struct SliceBetween {
  static constexpr std::string_view name = "SliceBetween";
  static constexpr int first_known_input = 1;

  Value expand(Value x, Value starts, Value ends, Value axes, Value steps) const;
};

/// NumPy's indexing. The masks are lists of 0 and 1, one entry for each bound, and may be short.
struct StridedSlice {
  static constexpr std::string_view name = "StridedSlice";
  static constexpr int first_known_input = 1;
  Dims open_start;
  Dims open_end;
  Dims new_axis;
  Dims single;  ///< The start is an index, and the axis goes.
  Dims ellipsis;
  BITMILL_ATTRIBUTES(open_start, open_end, new_axis, single, ellipsis);

  Value expand(Value x, Value starts, Value ends, Value steps) const;
};

/// If `parameter` is a vector as long as axis 1 of `x`, lays it along that axis.
struct AlongChannels {
  static constexpr std::string_view name = "AlongChannels";

  Value expand(Value parameter, Value x) const;
};

/// Gives `x` the rank `rank`, with its own axes at `axes` and length one on the others.
struct PlaceAxes {
  static constexpr std::string_view name = "PlaceAxes";
  static constexpr int first_known_input = 1;

  Value expand(Value x, Value axes, Value rank) const;
};

/// One of `lengths` may be -1, for the rest. Without them the parts are equal, but for a shorter
/// last one.
struct Split {
  static constexpr std::string_view name = "Split";
  static constexpr int first_known_input = 1;
  Index axis = 0;
  int parts = 1;
  BITMILL_ATTRIBUTES(axis, parts);

  int result_count() const { return parts; }
  Values expand(Value x, Value lengths) const;
};

/// `amounts` has all the leading pads, then all the trailing ones; negative ones crop.
/// `fill` and `axes` are optional.
struct PadBy {
  enum class Mode { constant, edge, reflect, symmetric, wrap };

  static constexpr std::string_view name = "PadBy";
  static constexpr int first_known_input = 2;
  Mode mode = Mode::constant;
  BITMILL_ATTRIBUTES(mode);

  Value expand(Value x, Value fill, Value amounts, Value axes) const;
};

inline Value move_axis(Value x, Index from, Index to) { return make(MoveAxis{from, to}, {x}); }
inline Value channels_last(Value x) { return move_axis(x, 1, -1); }
inline Value channels_first(Value x) { return move_axis(x, -1, 1); }

/// The axes in a constant, each resolved, in their given order; `fallback` if it is absent.
Dims to_axes(Value axes, Index rank, const Dims& fallback);

}  // namespace bitmill
