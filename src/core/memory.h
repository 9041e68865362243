#pragma once

#include <cstddef>
#include <memory>

#include "bitmill/tensor.h"

namespace bitmill {

inline constexpr Index kCacheLine = 64;

using Memory = std::shared_ptr<std::byte>;

/// Unset memory, aligned to a cache line unless it is smaller than one.
Memory allocate(Index bytes);

/// Unset memory straight from the system, on huge pages where it offers them.
/// For large blocks that live long and are read on every run.
Memory allocate_pages(Index bytes);

/// Lays long-lived tensors end to end on huge pages. A page goes back with its last tensor.
class Slab {
 public:
  Tensor allocate(const TensorType& type);

 private:
  Memory block_;
  Index used_ = 0;
  Index capacity_ = 0;
};

}  // namespace bitmill
