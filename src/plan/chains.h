// Running neighbouring steps band by band, so that what passes between them stays in one core's
// cache and never reaches the arena.
#pragma once

#include <vector>

#include "plan/arena.h"
#include "plan/plan.h"

namespace bitmill {

/// Merges runs of steps that have `Bands` into single steps, where that pays. The buffers between
/// them move to scratch memory, and the lives in `tenants` (one for each buffer) grow to cover any
/// chain that they touch. Only the order of independent work changes, so the bits do not.
void chain_steps(Plan& plan, std::vector<Tenant>& tenants, int threads);

}  // namespace bitmill
