// From compiled stages to what users see of them.
#pragma once

#include "bitmill/report.h"
#include "runtime/plan_cache.h"

namespace bitmill {

/// Adds a stage. `seconds` has one entry for each of its steps, or none.
void append_stage(const CompiledStage& stage, const std::vector<double>& seconds,
                  RunReport& report);

/// Adds a call as one step, whatever ran inside it.
void append_call(const Sequel::Call& call, const TensorType& output, double seconds,
                 RunReport& report);

}  // namespace bitmill
