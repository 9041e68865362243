// Operators that put elements in another order by a fixed rule.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Between [N, spatial..., C * block^axes] and [N, spatial * block..., C].
struct BlockShuffle {
  static constexpr std::string_view name = "BlockShuffle";
  Index block = 1;
  bool to_space = true;
  bool blocks_first = true;  ///< The depth is [block..., C] rather than [C, block...].
  BITMILL_ATTRIBUTES(block, to_space, blocks_first);

  Value expand(Value x) const;
};

/// Between [blocks * N, spatial..., rest...] and [N, spatial * block..., rest...]. The second is
/// padded first, or cropped afterwards. `margins` has all the leading ones, then the trailing ones.
struct BatchShuffle {
  static constexpr std::string_view name = "BatchShuffle";
  static constexpr int first_known_input = 2;
  bool to_space = true;
  BITMILL_ATTRIBUTES(to_space);

  Value expand(Value x, Value fill, Value blocks, Value margins) const;
};

/// Reads `axis` as [groups, rest], and writes it as [rest, groups].
struct ChannelShuffle {
  static constexpr std::string_view name = "ChannelShuffle";
  Index axis = 1;
  Index groups = 1;
  BITMILL_ATTRIBUTES(axis, groups);

  Value expand(Value x) const;
};

/// Darknet's reorg, from [N, C, H, W] to [N, C * stride^2, H / stride, W / stride].
struct Reorg {
  static constexpr std::string_view name = "Reorg";
  Index stride = 1;
  BITMILL_ATTRIBUTES(stride);

  Value expand(Value x) const;
};

/// Moves elements toward the end of each of `axes`, and round to its start.
struct Roll {
  static constexpr std::string_view name = "Roll";
  static constexpr int first_known_input = 1;

  Value expand(Value x, Value shifts, Value axes) const;
};

struct Reverse {
  static constexpr std::string_view name = "Reverse";
  static constexpr int first_known_input = 1;

  Value expand(Value x, Value axes) const;
};

}  // namespace bitmill
