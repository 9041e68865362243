#pragma once

#include "fuse/group.h"

namespace bitmill {

/// Covers a typed graph's operators with groups, each after those that it reads.
std::vector<Group> fuse(const Graph& graph);

/// The same with every operator alone, as a root.
std::vector<Group> leave_unfused(const Graph& graph);

}  // namespace bitmill
