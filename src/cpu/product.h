// The loop nest under matrix products and convolutions.
#pragma once

#include <string_view>
#include <vector>

#include "cpu/compressed.h"
#include "cpu/layer.h"

namespace bitmill::cpu {

/// For each batch and group, a matrix whose rows are read in place, times packed panels.
/// In the result, batches lie one under another, and groups side by side.
struct Product {
  Layer layer;
  View left;                      ///< Where each row starts, through all the batches.
  std::vector<Segment> segments;  ///< What a row consists of.
  Index groups = 1;
  Index group_shift = 0;  ///< From one group's part of a row to the next, in bytes.

  int right = -1;                              ///< A buffer: for each batch, each group's panels.
  std::optional<CompressedPanels> compressed;  ///< In place of that.
  Panels panels;
  Layout batches;  ///< Where each batch's panels start.
};

/// Adds the step for `product` and the group's epilogue. With one batch, it may offer `bands`.
void add_product(const Lowering& lowering, std::string_view kernel, Product product,
                 std::optional<Bands> bands = {});

/// The most rows that one call of the kernel gets.
inline constexpr Index kMaxRows = 256;

/// Fills `pointers` with the starts of the rows in `interval`.
void point_at_rows(const Frame& frame, const View& rows, Interval interval, const void** pointers);

}  // namespace bitmill::cpu
