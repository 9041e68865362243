// From the command line's arguments to a model's inputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace bitmill::cli {

/// The files for one run, each as FILE or NAME=FILE. An .npz names its own arrays; other unnamed
/// files go to the inputs that are left, in the model's order.
NamedTensors read_inputs(const std::vector<TensorInfo>& declared,
                         const std::vector<std::string>& files, const PixelOptions& pixels);

/// The inputs' types, given shapes as 1x3x224x224 or NAME=1x128; one without a name is for every
/// input that has open extents. An open first extent is taken as 1. Empty if any other is left
/// open.
std::optional<std::vector<TensorType>> input_types(const Model& model,
                                                   const std::vector<std::string>& shapes);

/// Seeded noise for floats, and ones for the rest: that is a valid index, mask and length.
NamedTensors made_up_inputs(const Model& model, const std::vector<TensorType>& types);

/// From the files that the arguments name, or else made up.
NamedTensors choose_inputs(const Model& model, const Arguments& arguments);

/// One label for each line.
std::vector<std::string> read_labels(const std::string& path);

}  // namespace bitmill::cli
