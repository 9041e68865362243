#include "formats/openvino/layer.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace bitmill::openvino {
namespace {

std::vector<std::string_view> items_of(std::string_view list) {
  constexpr std::string_view kSeparators = ", ";
  std::vector<std::string_view> items;
  for (std::size_t at = 0; (at = list.find_first_not_of(kSeparators, at)) != std::string_view::npos;
       at += items.back().size()) {
    items.push_back(list.substr(at, list.find_first_of(kSeparators, at) - at));
  }
  return items;
}

template <class T>
std::optional<T> parse(std::string_view text) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

template <class T>
T number(const char* name, std::string_view text) {
  const std::optional<T> parsed = parse<T>(text);
  require(parsed.has_value(), "attribute {}='{}' is missing, or not a number", name, text);
  return *parsed;
}

Index opset_of(std::string_view version) {
  const std::optional<Index> number =
      version.starts_with("opset") ? parse<Index>(version.substr(5)) : std::nullopt;
  if (!number) unsupported("version '{}' is not supported", version);
  return *number;
}

}  // namespace

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

Layer::Layer(const pugi::xml_node& element, Values inputs, Graph& graph, DType half)
    : Operands(std::move(inputs)),
      graph(graph),
      opset(opset_of(element.attribute("version").value())),
      element_(element),
      data_(element.child("data")),
      half_(half) {}

int Layer::output_count() const {
  const auto ports = element_.child("output").children("port");
  return static_cast<int>(std::distance(ports.begin(), ports.end()));
}

Value Layer::known_input(std::size_t index) const {
  if (!input(index).constant()) unsupported("a computed input {} is not supported", index);
  return input(index);
}

Index Layer::integer(const char* name, std::optional<Index> fallback) const {
  return fallback && !has(name) ? *fallback : number<Index>(name, text(name));
}

float Layer::real(const char* name, std::optional<float> fallback) const {
  return fallback && !has(name) ? *fallback : static_cast<float>(number<double>(name, text(name)));
}

bool Layer::flag(const char* name, bool fallback) const {
  return has(name)
             ? choice<bool>(name, {{"true", true}, {"1", true}, {"false", false}, {"0", false}})
             : fallback;
}

Dims Layer::dims(const char* name) const {
  Dims values;
  for (const std::string_view item : items_of(text(name))) {
    values.push_back(number<Index>(name, item));
  }
  return values;
}

std::vector<float> Layer::reals(const char* name) const {
  std::vector<float> values;
  for (const std::string_view item : items_of(text(name))) {
    values.push_back(number<float>(name, item));
  }
  return values;
}

DType Layer::dtype(const char* name, std::optional<DType> fallback) const {
  if (fallback && !has(name)) return *fallback;
  return stored_dtype(name) == DType::f16 ? half_ : stored_dtype(name);
}

DType Layer::stored_dtype(const char* name) const {
  using enum DType;
  require(has(name), "attribute {} is missing", name);
  return choice<DType>(name, {{"boolean", boolean},
                              {"u8", u8},
                              {"u16", u16},
                              {"u32", u32},
                              {"u64", u64},
                              {"i8", i8},
                              {"i16", i16},
                              {"i32", i32},
                              {"i64", i64},
                              {"f16", f16},
                              {"f32", f32},
                              {"f64", f64}});
}

std::optional<Shape> Layer::shape() const {
  if (text("shape") == "...") return std::nullopt;
  Shape extents;
  for (const std::string_view item : items_of(text("shape"))) {
    extents.push_back(std::max(parse<Index>(item).value_or(-1), TensorInfo::kDynamic));
  }
  return extents;
}

}  // namespace bitmill::openvino
