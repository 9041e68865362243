#pragma once

#include "gpu/opencl.h"
#include "gpu/term.h"
#include "graph/graph.h"
#include "ops/reducer.h"

namespace bitmill::gpu {

/// Whether `print_pointwise` can print it for this device.
bool is_printable(const Node& node, const Limits& limits);

/// One element of its result. A Lookup needs a table, so it is left to the caller.
Term print_pointwise(const Node& node, const std::vector<Term>& operands);

/// What changes nothing in a reduction, and one step of it.
Term start_of(Reducer reducer, DType dtype);
Term reduction_step(Reducer reducer, const Term& a, const Term& b);

}  // namespace bitmill::gpu
