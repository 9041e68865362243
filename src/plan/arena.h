#pragma once

#include <span>

#include "bitmill/dims.h"

namespace bitmill {

/// A buffer that is in use from time `first` to time `last`, both included.
struct Tenant {
  Index bytes = 0;
  Index first = 0;
  Index last = 0;
  Index offset = 0;  ///< The answer.
};

/// Places tenants, given in order of `first`, so that none that are in use together overlap.
/// Each takes the lowest gap that fits, which tends to be still in cache. Returns the total size.
Index assign_offsets(std::span<Tenant> tenants);

}  // namespace bitmill
