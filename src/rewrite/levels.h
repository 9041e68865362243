#pragma once

#include "ops/codes.h"

namespace bitmill {

/// Evenly spaced codes among which all of a tensor's lie, if the way it is made shows that 16 or
/// fewer will do. An int8 counts as the uint8 that is 128 more.
Levels levels_of(Value codes);

}  // namespace bitmill
