#pragma once

#include "bitmill/quantize.h"
#include "graph/stage.h"
#include "quantize/spool.h"

namespace bitmill {

void check(const QuantizeOptions& options);

/// An int8 or an exact form of `source`. `run` takes a sample as the spool has it, and `outputs`
/// names the first of what it returns.
std::pair<Source, QuantizeReport> quantize_graph(const Source& source,
                                                 const std::vector<TensorInfo>& outputs,
                                                 const Spool& samples, const Runner& run,
                                                 const QuantizeOptions& options);

}  // namespace bitmill
