#pragma once

#include <memory>

#include "core/file.h"
#include "graph/constant.h"

namespace bitmill {

/// A constant whose elements lie in `file` from `offset` on, in row-major order and little-endian.
ConstantPtr stored_in(const std::shared_ptr<const File>& file, Index offset, const TensorType& type,
                      bool is_external);

}  // namespace bitmill
