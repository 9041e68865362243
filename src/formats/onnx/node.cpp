#include "formats/onnx/node.h"

#include <algorithm>

namespace bitmill::onnx {

using Type = AttributeProto::Type;

bool NodeReader::has(std::string_view name) const {
  return std::ranges::count(node_.attributes, name, &AttributeProto::name) > 0;
}

const AttributeProto* NodeReader::find(std::string_view name) {
  asked_.push_back(name);
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  return found == node_.attributes.end() ? nullptr : &*found;
}

const AttributeProto* NodeReader::find(std::string_view name, Type type) {
  const AttributeProto* attribute = find(name);
  require(attribute == nullptr || attribute->type == type, "attribute {} has the wrong type", name);
  return attribute;
}

Index NodeReader::integer(std::string_view name) {
  require(has(name), "attribute {} is missing", name);
  return integer(name, 0);
}

Index NodeReader::integer(std::string_view name, Index fallback) {
  const AttributeProto* attribute = find(name, Type::integers);
  if (attribute == nullptr) return fallback;
  require(attribute->integers.size() == 1, "attribute {} must be one integer", name);
  return attribute->integers[0];
}

bool NodeReader::flag(std::string_view name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

float NodeReader::real(std::string_view name, float fallback) {
  const AttributeProto* attribute = find(name, Type::reals);
  if (attribute == nullptr) return fallback;
  require(attribute->reals.size() == 1, "attribute {} must be one number", name);
  return attribute->reals[0];
}

std::vector<float> NodeReader::reals(std::string_view name) {
  const AttributeProto* attribute = find(name, Type::reals);
  return attribute == nullptr ? std::vector<float>() : attribute->reals;
}

std::vector<Index> NodeReader::integers(std::string_view name) {
  const AttributeProto* attribute = find(name, Type::integers);
  return attribute == nullptr ? std::vector<Index>() : attribute->integers;
}

Dims NodeReader::dims(std::string_view name) {
  const std::vector<Index> values = integers(name);
  return {values.begin(), values.end()};
}

std::vector<std::string_view> NodeReader::texts(std::string_view name) {
  const AttributeProto* attribute = find(name, Type::texts);
  return attribute == nullptr ? std::vector<std::string_view>() : attribute->texts;
}

std::string_view NodeReader::text(std::string_view name) {
  const std::vector<std::string_view> given = texts(name);
  require(given.size() == 1, "attribute {} must be one text", name);
  return given[0];
}

Body NodeReader::body(std::string_view name) {
  require(has(name), "attribute {} is missing", name);
  return scope_.read_body(*find(name, Type::graph)->graph);
}

Value NodeReader::constant(std::string_view name) {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr) return {};
  const auto list = [&](const auto& values) {
    return graph.constant(Tensor::of({std::ssize(values)}, values));
  };
  switch (attribute->type) {
    case Type::integers:
      return list(attribute->integers);
    case Type::reals:
      return list(attribute->reals);
    case Type::tensor:
      return graph.constant(scope_.tensors().read(*attribute->tensor));
    default:
      fail("attribute {} has the wrong type", name);
  }
}

Value NodeReader::attribute_or_input(std::string_view name, Index moved_in, std::size_t index) {
  return opset < moved_in ? constant(name) : optional_input(index);
}

void NodeReader::only(std::string_view name, Index value) {
  const Index given = integer(name, value);
  if (given != value) unsupported("attribute {}={} is not supported", name, given);
}

std::vector<std::string_view> NodeReader::unread_attributes() const {
  std::vector<std::string_view> unread;
  for (const AttributeProto& attribute : node_.attributes) {
    // By ONNX's rule, a name that starts with two underscores is a tool's private note.
    if (std::ranges::count(asked_, attribute.name) == 0 && !attribute.name.starts_with("__")) {
      unread.push_back(attribute.name);
    }
  }
  return unread;
}

}  // namespace bitmill::onnx
