#pragma once

#include "fuse/group.h"

namespace bitmill {

/// Where groups hand each other int32 whose range fits 8 or 16 bits, makes them store just those.
/// Returns whether it has changed the graph, which must then be fused anew.
bool narrow_stored_integers(Graph& graph, const std::vector<Group>& groups);

}  // namespace bitmill
