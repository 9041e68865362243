#pragma once

#include "bitmill/model.h"

namespace bitmill::cli {

/// Prints the SHA-256 of the model, of the inputs and of the outputs, and the cost. docs/exact.md
/// gives the order of the bytes.
void print_digest(const Model& model, const NamedTensors& inputs, const Trace& outputs);

}  // namespace bitmill::cli
