// How a layer's operands become bits. With u for the level of an input from 0 to n, the kernels sum
// u where a weight is 1, and n - u where it is -1. The layer's own sum follows from that by a
// constant for each filter. A ternary weight is half the sum of two binary ones.
#pragma once

#include "cpu/lowering.h"
#include "ops/codes.h"

namespace bitmill::cpu {

/// A matrix product counts as a convolution with one spatial axis, and a window of one.
struct BitCoding {
  explicit BitCoding(const Lowering& lowering);

  /// Why the layer takes no bit kernel; or nothing, and then all the rest is set.
  std::string_view obstacle;

  bool is_convolution = false;
  Shape x;
  Shape padded;  ///< Without the channels.
  Geometry geometry;
  Index groups = 1;
  Index filters = 0;  ///< These three are of one group.
  Index channels = 0;
  Index chunks = 0;
  Index chunk = 0;

  LayerLevels levels;
  Index x_zero = 0;
  Index weights_zero = 0;
  Index planes = 1;
  Index passes = 1;
  bool pads_halfway = false;  ///< The padding lies between the two levels of a lone plane.
  /// Entries of tables are so many times too large, which keeps those of such padding whole.
  Index scale = 1;

  Index top() const { return (Index{1} << planes) - 1; }
  Index largest_entry() const { return chunk * top() * scale; }
  Index steps() const { return passes * geometry.kernel.product() * chunks; }
  /// Of a chunk in a packed pixel.
  Index place(Index number) const { return number / 8 * 8 * ceil_div(planes, 2) + number % 8; }
  Index group_stride() const { return place(round_up(chunks, 8)); }

  /// One group of a packed pixel of padding.
  std::vector<std::uint16_t> padding() const;
  /// They last as long as the program, and all layers share them.
  const std::uint8_t* tables() const;

 private:
  std::string_view find_obstacle(const Lowering& lowering);
  bool is_faster_than_int8(const Lowering& lowering) const;
};

}  // namespace bitmill::cpu
