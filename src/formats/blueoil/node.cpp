#include "formats/blueoil/node.h"
#include <algorithm>
#include "core/dispatch.h"

namespace bitmill::blueoil {

using namespace wire;  // NOLINT(google-build-using-namespace): the notation of this file.

NodeDef NodeDef::parse(Reader reader) {
  NodeDef node{find_text(reader, 1), find_text(reader, 2)};
  while (reader.next()) {
    if (reader.tag_and_type() == bytes(3)) {
      node.inputs.push_back(get_text(reader));
    } else if (reader.tag_and_type() == bytes(5)) {
      const Reader entry = reader.get_message();
      node.attributes[find_text(entry, 1)] = find_message(entry, 2).value_or(Reader());
    } else {
      reader.skip();
    }
  }
  return node;
}

DType to_dtype(Index code) {
  static const std::map<Index, DType> kTypes = {
      {1, DType::f32}, {2, DType::f64}, {3, DType::i32}, {4, DType::u8},
      {5, DType::i16}, {6, DType::i8},  {9, DType::i64}, {10, DType::boolean}};
  if (!kTypes.contains(code)) unsupported("element type number {} is not supported", code);
  return kTypes.at(code);
}

std::optional<Shape> parse_shape(Reader reader) {
  if (find_integer(reader, 3, 0) != 0) return std::nullopt;
  Shape shape;
  while (reader.next(2, Wire::length_delimited)) {
    shape.push_back(std::max(find_integer(reader.get_message(), 1, 0), TensorInfo::kDynamic));
  }
  return shape;
}

Reader Node::attribute(std::string_view name) const {
  return def_.attributes.contains(name) ? def_.attributes.at(name) : Reader();
}

Index Node::integer(std::string_view name, Index fallback) const {
  return find_integer(attribute(name), 3, fallback);
}

bool Node::flag(std::string_view name) const { return find_integer(attribute(name), 5, 0) != 0; }

float Node::real(std::string_view name, float fallback) const {
  Reader reader = attribute(name);
  return reader.next(4, Wire::fixed32) ? reader.get_float() : fallback;
}

std::string_view Node::text(std::string_view name) const { return find_text(attribute(name), 2); }

Dims Node::list(std::string_view name) const {
  std::vector<Index> numbers;
  for (Reader reader = find_message(attribute(name), 1).value_or(Reader()); reader.next(3);) {
    reader.wire_type() == Wire::varint ? numbers.push_back(reader.get_int64())
                                       : append(numbers, reader.get_packed_int64());
  }
  return {numbers.begin(), numbers.end()};
}

DType Node::dtype(std::string_view name, DType fallback) const {
  return def_.attributes.contains(name) ? to_dtype(find_integer(attribute(name), 6, 0)) : fallback;
}

// Where the elements are listed, the last stands for all the rest.
Tensor Node::tensor() const {
  Reader reader = find_message(attribute("value"), 8).value_or(Reader());
  const TensorType type{to_dtype(find_integer(reader, 1, 0)),
                        parse_shape(find_message(reader, 2).value_or(Reader())).value_or(Shape())};
  if (const std::string_view content = find_text(reader, 4); !content.empty()) {
    require(std::ssize(content) == type.bytes(), "{} needs {} bytes, but has {}", type,
            type.bytes(), content.size());
    return own_copy(Tensor(type, content.data()));
  }
  std::vector<double> reals;
  std::vector<Index> integers;
  while (reader.next()) {
    // clang-format off
    switch (reader.tag_and_type()) {
      case fixed32(5): reals.push_back(reader.get_float()); break;
      case bytes(5):   append(reals, reader.get_packed_float()); break;
      case fixed64(6): reals.push_back(reader.get_double()); break;
      case bytes(6):   append(reals, reader.get_packed_double()); break;
      case varint(7): case varint(10): case varint(11): integers.push_back(reader.get_int64()); break;
      case bytes(7): case bytes(10): case bytes(11): append(integers, reader.get_packed_int64()); break;
      default:         reader.skip();
    }
    // clang-format on
  }
  const auto filled_up = [&]<class T>(std::vector<T>& listed) {
    constexpr Index kMostRepeated = Index{1} << 26;
    require(type.bytes() >= 0 && type.size() >= std::ssize(listed) &&
                type.size() - std::ssize(listed) <= kMostRepeated,
            "{} does not fit its {} listed elements", type, listed.size());
    listed.resize(type.size(), listed.empty() ? 0 : T{listed.back()});
    return convert(Tensor::of(type.shape, listed), type.dtype);
  };
  return is_float(type.dtype) ? filled_up(reals) : filled_up(integers);
}

bool Node::calls(std::string_view op) const {
  return std::ranges::count(body_, op, &NodeDef::op) > 0;
}

}  // namespace bitmill::blueoil
