#pragma once

#include "graph/graph.h"

namespace bitmill {

/// From BT.601 video with chroma at half resolution to [N, H, W, 3], all from 0 to 255. Takes one
/// plane [N, 3 H / 2, W, 1], or else the luma [N, H, W, 1] and the chroma in one plane or two.
struct YuvToRgb {
  static constexpr std::string_view name = "YuvToRgb";
  static constexpr bool computes = true;
  bool interleaved = true;  ///< In one plane, U and V alternate, rather than follow each other.
  bool blue_first = false;
  BITMILL_ATTRIBUTES(interleaved, blue_first);

  Value expand(std::span<const Value> planes) const;
};

}  // namespace bitmill
