#include "formats/tflite/node.h"
#include <cmath>

namespace bitmill::tflite {

float Declared::scale() const {
  if (scales.size() != 1) {
    unsupported("{} scales on tensor '{}' are not supported", scales.size(), info.name);
  }
  require(std::isnormal(scales[0]) && scales[0] > 0, "tensor '{}' has the scale {}", info.name,
          scales[0]);
  return scales[0];
}

Index Declared::zero_point() const {
  if (zero_points.size() != 1) {
    unsupported("{} zero points on tensor '{}' are not supported", zero_points.size(), info.name);
  }
  return zero_points[0];
}

Value Node::list(int field) const {
  const std::vector<int> values = options.numbers<int>(field);
  return integers(input(), {values.begin(), values.end()});
}

}  // namespace bitmill::tflite
