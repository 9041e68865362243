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
  if (version == "experimental" || version == "extension") return 6;
  const std::optional<Index> number =
      version.starts_with("opset") ? parse<Index>(version.substr(5)) : std::nullopt;
  if (!number) unsupported("version '{}' is not supported", version);
  return *number;
}

/// PaddlePaddle's broadcasting starts the later operands at a given axis of the first.
Values aligned(Values operands, const pugi::xml_node& data) {
  const Index first_axis = data.attribute("auto_broadcast_axis").as_llong(-1);
  if (!equal_ignoring_case(data.attribute("auto_broadcast").value(), "pdpd") || first_axis < 0) {
    return operands;
  }
  for (std::size_t i = 1; i < operands.size(); ++i) {
    const Value axes = positions(shape_of(operands[i]), 0) + first_axis;
    operands[i] = make(PlaceAxes{}, {operands[i], axes, shape_of(shape_of(operands[0]))});
  }
  return operands;
}

}  // namespace

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

std::optional<Packing> packing_of(std::string_view name) {
  constexpr std::pair<std::string_view, Packing> kPacked[] = {{"u1", {1, false, true}},
                                                              {"bin", {1, false, true}},
                                                              {"u2", {2}},
                                                              {"u4", {4}},
                                                              {"i4", {4, true}}};
  for (const auto& [known, packing] : kPacked) {
    if (equal_ignoring_case(name, known)) return packing;
  }
  return std::nullopt;
}

DType dtype_named(std::string_view name) {
  using enum DType;
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"boolean", boolean}, {"bool", boolean}, {"u8", u8},     {"u16", u16}, {"u32", u32},
      {"u64", u64},         {"i8", i8},        {"i16", i16},   {"i32", i32}, {"i64", i64},
      {"f16", f16},         {"fp16", f16},     {"bf16", bf16}, {"f32", f32}, {"fp32", f32},
      {"f64", f64},         {"fp64", f64}};
  if (const std::optional<Packing> packing = packing_of(name)) return packing->is_signed ? i8 : u8;
  for (const auto& [known, dtype] : kTypes) {
    if (equal_ignoring_case(name, known)) return dtype;
  }
  unsupported("element type {} is not supported", name);
}

Layer::Layer(const pugi::xml_node& element, Values inputs, const Scope& scope)
    : Operands(aligned(std::move(inputs), element.child("data"))),
      graph(scope.graph()),
      opset(opset_of(element.attribute("version").value())),
      element_(element),
      data_(element.child("data")),
      scope_(scope) {}

int Layer::output_count() const {
  const auto ports = element_.child("output").children("port");
  return static_cast<int>(std::distance(ports.begin(), ports.end()));
}

Index Layer::integer(const char* name, std::optional<Index> fallback) const {
  return fallback && !has(name) ? *fallback : number<Index>(name, text(name));
}

float Layer::real(const char* name, std::optional<float> fallback) const {
  return fallback && !has(name) ? *fallback : static_cast<float>(precise(name));
}

double Layer::precise(const char* name) const { return number<double>(name, text(name)); }

bool Layer::flag(const char* name, bool fallback) const {
  return has(name)
             ? choice<bool>(name, {{"true", true}, {"1", true}, {"false", false}, {"0", false}})
             : fallback;
}

std::uint64_t Layer::seed(const char* name) const {
  return has(name) ? number<std::uint64_t>(name, text(name)) : 0;
}

std::vector<std::string_view> Layer::texts(const char* name) const { return items_of(text(name)); }

Value Layer::list(const char* name) const {
  const Dims values = dims(name);
  return graph.constant(Tensor::of<Index>({values.size()}, {values.begin(), values.end()}));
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
  require(has(name), "attribute {} is missing", name);
  const DType named = dtype_named(text(name));
  return named == DType::f16 ? scope_.half() : named;
}

std::optional<Shape> Layer::shape(const char* name) const {
  if (text(name) == "...") return std::nullopt;
  Shape extents;
  for (const std::string_view item : items_of(text(name))) {
    extents.push_back(std::max(parse<Index>(item).value_or(-1), TensorInfo::kDynamic));
  }
  return extents;
}

}  // namespace bitmill::openvino
