#pragma once

#include "bitmill/quantize.h"
#include "cli/commands.h"

namespace bitmill::cli {

/// Calibration samples, read one at a time. Each of `paths` is a picture, an .npy, a folder of
/// those, or an .npz whose arrays have the inputs' names and stack the samples along their first
/// axis.
Samples read_samples(const std::vector<TensorInfo>& inputs, const std::vector<std::string>& paths,
                     const PixelOptions& pixels);

}  // namespace bitmill::cli
