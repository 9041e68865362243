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

/// Hands out tensors, and takes the memory of very large ones back when they are dropped. The C
/// library would give it to the system, and fresh pages cost more than a memory-bound run does.
class Recycler {
 public:
  Tensor allocate(const TensorType& type);

 private:
  struct Spares;
  static std::shared_ptr<Spares> no_spares();

  std::shared_ptr<Spares> spares_ = no_spares();
};

}  // namespace bitmill
