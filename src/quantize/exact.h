// From a float graph to one with integers alone between its inputs and its outputs.
#pragma once

#include "quantize/extremes.h"
#include "quantize/sites.h"

namespace bitmill {

/// `source` for the types of `sample`, with norms, attention and activations recognised.
Source prepare_for_exact(const Source& source, std::span<const Tensor> sample);

/// Throws, naming the node, if one has no integer form.
Source to_exact(const Source& prepared, std::span<const Site> sites,
                std::span<const std::optional<Scheme>> schemes, const Extremes& extremes);

}  // namespace bitmill
