#pragma once

#include <initializer_list>
#include <optional>
#include <pugixml.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/operands.h"

namespace bitmill::openvino {

bool equal_ignoring_case(std::string_view a, std::string_view b);

/// A layer as an operator's translation sees it. Its attributes are all text.
class Layer : public Operands {
 public:
  /// In IR version 10, float16 is only how a float32 model is stored; `half` is what it stands for.
  Layer(const pugi::xml_node& element, Values inputs, Graph& graph, DType half);

  Graph& graph;
  /// The N of version="opsetN".
  const Index opset;

  int output_count() const;
  /// An input that the translation itself must read.
  Value known_input(std::size_t index) const;

  bool has(const char* name) const { return !data_.attribute(name).empty(); }
  std::string_view text(const char* name) const { return data_.attribute(name).value(); }
  /// Without a fallback, the attribute is required.
  Index integer(const char* name, std::optional<Index> fallback = {}) const;
  float real(const char* name, std::optional<float> fallback = {}) const;
  bool flag(const char* name, bool fallback = false) const;
  /// These two are empty if it is absent.
  Dims dims(const char* name) const;
  std::vector<float> reals(const char* name) const;
  DType dtype(const char* name, std::optional<DType> fallback = {}) const;
  DType stored_dtype(const char* name) const;
  /// Empty for an unknown rank, with `TensorInfo::kDynamic` for an extent that is not one number.
  std::optional<Shape> shape() const;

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
  DType half_;
};

}  // namespace bitmill::openvino
