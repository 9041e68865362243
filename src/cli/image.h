#pragma once

#include <string_view>

#include "bitmill/tensor.h"

namespace bitmill::cli {

/// A JPEG or a PNG as uint8 [height, width, 3], the way a viewer shows it: upright, and on white
/// where it is transparent.
Tensor decode_image(std::string_view bytes);

}  // namespace bitmill::cli
