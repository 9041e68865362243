#pragma once

#include <cstddef>
#include <memory>

#include "bitmill/tensor.h"

namespace bitmill {

inline constexpr Index kCacheLine = 64;

using Memory = std::shared_ptr<std::byte>;

/// Unset memory, aligned to a cache line unless it is smaller than one.
Memory allocate(Index bytes);

/// Huge pages suit what is read on every run, and small ones what is mostly left untouched.
enum class Pages { huge, small };

/// Unset memory straight from the system, if the block is large. A page costs nothing
/// until it is touched.
Memory allocate_pages(Index bytes, Pages pages = Pages::huge);

Tensor on_pages(const TensorType& type, Pages pages = Pages::huge);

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
