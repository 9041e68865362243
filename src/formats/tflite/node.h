#pragma once

#include "formats/memory.h"
#include "formats/operands.h"
#include "formats/tflite/table.h"

namespace bitmill::tflite {

/// What the file says of a tensor. A real number is (integer - zero point) * scale.
struct Declared {
  TensorInfo info;
  std::vector<float> scales;
  std::vector<Index> zero_points;
  Index scale_axis = 0;
  bool is_complex = false;  ///< We hold a complex64 as the uint64 with the same bits.

  bool is_quantized() const { return !is_float(info.dtype) && !scales.empty(); }
  /// These two throw unless there is exactly one.
  float scale() const;
  Index zero_point() const;
};

/// Where an operator stands.
class Scope {
 public:
  virtual ~Scope() = default;
  virtual Graph& graph() const = 0;
  virtual SourcePtr read_body(Index subgraph) = 0;
  /// Takes what that subgraph assigns as the variables' first values.
  virtual void initialise_with(Index subgraph) = 0;
  virtual Value new_handle(std::string name) = 0;
  virtual Value read_variable(Value handle, const Declared& declared) = 0;
  /// `variable` is a handle, or a tensor that is marked as a variable.
  virtual void assign(Value variable, Value value) = 0;
};

/// An operator in the file. Its options go by their place in the schema.
struct Node : Operands {
  std::vector<Declared> declared;  ///< For each input.
  std::vector<Declared> results;
  Table options;
  std::string_view custom_options;
  Scope& scope;

  const Declared& result() const {
    require(!results.empty(), "it has no outputs");
    return results[0];
  }
  Graph& graph() const { return scope.graph(); }
  Index integer(int field, int fallback = 0) const { return options.number<int>(field, fallback); }
  float real(int field) const { return options.number<float>(field); }
  bool flag(int field) const { return options.number<std::uint8_t>(field) != 0; }
  Value list(int field) const;
};

}  // namespace bitmill::tflite
