#pragma once

#include <cstddef>
#include <memory>

#include "bitmill/tensor.h"

namespace bitmill {

inline constexpr Index kCacheLine = 64;

using Memory = std::shared_ptr<std::byte>;

/// Unset memory, aligned to a cache line unless it is smaller than one.
Memory allocate(Index bytes);

/// Unset memory. A large block comes straight from the system, on huge pages where it offers them,
/// and a page of it costs nothing until it is touched.
Memory allocate_pages(Index bytes);

/// Lays long-lived tensors end to end on huge pages. A block goes back with its last tensor.
class Slab {
 public:
  Tensor allocate(const TensorType& type);

 private:
  Memory block_;
  Index used_ = 0;
  Index capacity_ = 0;
};

}  // namespace bitmill
