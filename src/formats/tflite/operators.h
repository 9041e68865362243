// What each TFLite operator is in bitmill's vocabulary. TFLite has channels last, as we do.
#pragma once

#include <string>

#include "formats/operands.h"
#include "formats/tflite/table.h"

namespace bitmill::tflite {

/// What the file says of a tensor. A real number is (integer - zero point) * scale.
struct Declared {
  TensorInfo info;
  std::vector<float> scales;
  std::vector<Index> zero_points;

  bool is_quantized() const { return !is_float(info.dtype) && !scales.empty(); }
  /// These two throw unless there is exactly one.
  float scale() const;
  Index zero_point() const;
};

/// An operator in the file.
struct Node : Operands {
  std::vector<Declared> declared;  ///< For each input.
  Declared result;
  Table options;
};

struct Builtin {
  int code;
  std::string_view name;
  Value (*translate)(const Node&);
  bool takes_quantized = false;
};

std::span<const Builtin> builtins();
std::vector<std::string> operator_names();

}  // namespace bitmill::tflite
