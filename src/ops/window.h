// How a window slides over the spatial axes of a tensor shaped [batch, spatial..., channels].
#pragma once

#include <vector>

#include "bitmill/dims.h"
#include "core/layout.h"
#include "graph/attributes.h"

namespace bitmill {

/// A window with everything spelled out. Along each axis, tap t of output o reads input
/// o * stride + t * dilation - before.
struct Geometry {
  Dims input;
  Dims kernel;
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
  Dims output;

  Index rank() const { return input.size(); }
  /// From the first tap to the last.
  Index span(Index axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  Index source(Index axis, Index output_index, Index tap) const {
    return output_index * strides[axis] + tap * dilations[axis] - before[axis];
  }

  /// Calls `visit(tap, pixel)`, both as row-major positions, for the taps of one output that fall
  /// inside the input. If `output_index` leaves out the last axes, so do the positions.
  void for_each_tap(const Dims& output_index, auto&& visit) const {
    Index tap_position = 0;
    for_each_index(kernel.first(output_index.size()), [&](const Dims& tap) {
      Index pixel = 0;
      bool inside = true;
      for (Index axis = 0; axis < tap.size(); ++axis) {
        const Index at = source(axis, output_index[axis], tap[axis]);
        inside = inside && at >= 0 && at < input[axis];
        pixel = pixel * input[axis] + at;
      }
      if (inside) visit(tap_position, pixel);
      ++tap_position;
    });
  }
};

/// A window as files give it. An empty list means ones, or for pads zeros.
struct Window {
  enum class Padding {
    given,
    same_upper,  ///< Enough for ceil(input / stride) outputs; an odd one goes after.
    same_lower,
  };

  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
  Padding padding = Padding::given;
  bool round_up = false;  ///< Keep a last window that runs over the end, if it starts in the input.
  bool may_start_outside = false;  ///< Keep that window wherever it starts.
  BITMILL_ATTRIBUTES(strides, dilations, before, after, padding, round_up, may_start_outside);

  /// Checks the lists and fills them in, but leaves the pads as given and the output empty.
  Geometry complete(const Shape& x, const Dims& kernel) const;
  Geometry resolve(const Shape& x, const Dims& kernel) const;
};

}  // namespace bitmill
