#pragma once

#include <string>
#include <vector>

#include "bitmill/dims.h"

namespace bitmill::gpu {

/// One way to run a kernel.
struct Tiling {
  std::string constants;  ///< A first line for its body.
  Index group = 1;        ///< Its work-items.
  Index groups = 1;
};

/// A step on the device. Before its buffers, each kernel takes a place for a fault and the step's
/// number.
struct Launch {
  std::string parameters;
  std::string body;
  std::vector<int> buffers;
  std::vector<Tiling> tilings;  ///< The first is the default.

  std::string source(std::string_view name, const Tiling& tiling) const;
};

/// What every program starts with.
extern const std::string_view kPreamble;

}  // namespace bitmill::gpu
