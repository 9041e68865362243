#pragma once

#include <initializer_list>
#include <optional>
#include <pugixml.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/memory.h"
#include "formats/operands.h"
#include "ops/packing.h"

namespace bitmill::openvino {

bool equal_ignoring_case(std::string_view a, std::string_view b);

/// From the name of a type in an attribute ("f32") or on a port ("FP32"). A type of under eight
/// bits gives the byte type that holds one element of it.
DType dtype_named(std::string_view name);
/// Empty unless it is such a type.
std::optional<Packing> packing_of(std::string_view name);

/// A graph's Parameters and Results, with the ids of their layers.
struct Signature {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<std::string> input_ids;
  std::vector<std::string> output_ids;
};

struct Body : Signature {
  std::shared_ptr<Source> source;
};

/// Where a layer stands.
class Scope {
 public:
  virtual ~Scope() = default;
  virtual Graph& graph() const = 0;
  /// What float16 stands for.
  virtual DType half() const = 0;
  virtual MemoryBuilder& memory() const = 0;
  virtual Body read_body(const pugi::xml_node& element) const = 0;
};

/// A layer as an operator's translation sees it. Its attributes are all text.
class Layer : public Operands {
 public:
  Layer(const pugi::xml_node& element, Values inputs, const Scope& scope);

  Graph& graph;
  /// The N of version="opsetN".
  const Index opset;

  int output_count() const;
  pugi::xml_node child(const char* name) const { return element_.child(name); }
  Body body(const char* name) const { return scope_.read_body(child(name)); }
  MemoryBuilder& memory() const { return scope_.memory(); }

  bool has(const char* name) const { return !data_.attribute(name).empty(); }
  std::string_view text(const char* name) const { return data_.attribute(name).value(); }
  /// Without a fallback, the attribute is required.
  Index integer(const char* name, std::optional<Index> fallback = {}) const;
  float real(const char* name, std::optional<float> fallback = {}) const;
  double precise(const char* name) const;
  bool flag(const char* name, bool fallback = false) const;
  std::uint64_t seed(const char* name) const;
  /// These four are empty if it is absent.
  std::vector<std::string_view> texts(const char* name) const;
  Value list(const char* name) const;
  Dims dims(const char* name) const;
  std::vector<float> reals(const char* name) const;
  DType dtype(const char* name, std::optional<DType> fallback = {}) const;

  /// Empty for an unknown rank, with `TensorInfo::kDynamic` for an extent that is not one number.
  std::optional<Shape> shape(const char* name) const;

  /// What a text attribute stands for. The first option is the default.
  template <class T>
  T choice(const char* name, std::initializer_list<std::pair<std::string_view, T>> options) const {
    for (const auto& [option, meaning] : options) {
      if (!has(name) || equal_ignoring_case(text(name), option)) return meaning;
    }
    unsupported("attribute {}='{}' is not supported", name, text(name));
  }

 private:
  pugi::xml_node element_;
  pugi::xml_node data_;
  const Scope& scope_;
};

}  // namespace bitmill::openvino
