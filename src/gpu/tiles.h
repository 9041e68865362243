// The tiled loop nest under matrix products and convolutions.
#pragma once

#include "gpu/writer.h"

namespace bitmill::gpu {

/// For each of `batches`, [rows, depth] times [depth, columns]. The functions print code that may
/// use the names `batch`, `m`, `k` and `n`.
struct Product {
  Index batches = 1;
  Index rows = 0;
  Index columns = 0;
  Index depth = 0;

  std::string_view element;  ///< The type of both sides, and its size.
  Index element_bytes = 4;
  DType sums = DType::f32;
  std::string_view step;  ///< It adds the product of `a` and `b` to `sum`.

  /// These two set `x`, unless it is to stay zero.
  std::function<void()> load_left;
  std::function<void()> load_right;
  std::function<void(const Term& sum)> finish;
};

/// Each sum is one chain in the order of k, whatever the tiles; so tuning changes no result.
void write_tiled(Writer& out, const Product& product, const Limits& limits);

/// For a product with one column, which no tile would reuse: a work-item for each sum.
void write_untiled(Writer& out, const Product& product);

}  // namespace bitmill::gpu
