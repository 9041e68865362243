// Reading Protocol Buffers with protozero.
#pragma once

#include <optional>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>
#include "bitmill/dims.h"

namespace bitmill::wire {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

// A field is known by its number and its wire type together; any other is skipped.
constexpr auto varint(int number) { return protozero::tag_and_type(number, Wire::varint); }
constexpr auto bytes(int number) { return protozero::tag_and_type(number, Wire::length_delimited); }
constexpr auto fixed32(int number) { return protozero::tag_and_type(number, Wire::fixed32); }
constexpr auto fixed64(int number) { return protozero::tag_and_type(number, Wire::fixed64); }

inline std::string_view get_text(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

template <class T>
void append(std::vector<T>& list, const auto& packed) {
  for (const T value : packed) list.push_back(value);
}

/// The last field `number` of a message, which is itself a message.
inline std::optional<Reader> find_message(Reader reader, protozero::pbf_tag_type number) {
  std::optional<Reader> found;
  while (reader.next(number, Wire::length_delimited)) found = reader.get_message();
  return found;
}

inline std::string_view find_text(Reader reader, protozero::pbf_tag_type number) {
  return reader.next(number, Wire::length_delimited) ? get_text(reader) : "";
}

inline Index find_integer(Reader reader, protozero::pbf_tag_type number, Index fallback) {
  return reader.next(number, Wire::varint) ? reader.get_int64() : fallback;
}

}  // namespace bitmill::wire
