// From the fields of a struct with BITMILL_ATTRIBUTES to FlexBuffers, and back.
#pragma once

#include <array>
#include <utility>
#include "formats/bml/operators.h"
#include "ops/elementwise.h"

namespace bitmill::bml {

/// The name of an enumerator as the compiler spells it, or nothing if the value has none.
template <auto Value>
constexpr std::string_view enumerator_name() {
  std::string_view text = __PRETTY_FUNCTION__;  // "... Value = bitmill::Reducer::sum; ..." or "...
                                                // Value = (bitmill::Reducer)9]"
  text.remove_prefix(text.find("Value = ") + 8);
  text = text.substr(0, text.find_first_of(";]"));
  return text[0] == '(' ? "" : text.substr(text.rfind(':') + 1);
}

template <class Enum>
inline constexpr auto kEnumerators = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array{enumerator_name<static_cast<Enum>(I)>()...};
}
(std::make_integer_sequence<int, 24>());

template <class T>
concept HasFields = requires(T value) {
  value.attributes([](std::string_view, auto&) {});
};

inline std::string_view text_of(flexbuffers::Reference value) {
  require(value.IsString(), "expected text");
  return {value.AsString().c_str(), value.AsString().size()};
}

inline flexbuffers::Vector list_of(flexbuffers::Reference value) {
  require(value.IsUntypedVector(), "expected a list");
  return value.AsVector();
}

struct AttributeWriter {
  flexbuffers::Builder& out;
  const BodyNumbers& bodies;

  void operator()(std::string_view name, auto& value) {
    out.Key(std::string(name));
    write(value);
  }

  template <class T>
  void write_fields(T& value) {
    if constexpr (std::is_same_v<T, Elementwise>) {
      out.String("function", std::string(value.label()));
    } else if constexpr (std::is_same_v<T, TensorType> || std::is_same_v<T, TensorInfo>) {
      if constexpr (requires { value.name; }) (*this)("name", value.name);
      (*this)("dtype", value.dtype);
      (*this)("shape", value.shape);
    } else if constexpr (HasFields<T>) {
      value.attributes(*this);
    }
  }

  template <class T>
  void write(T& value) {
    using Plain = std::remove_const_t<T>;
    if constexpr (std::is_enum_v<T>) {
      out.String(std::string(kEnumerators<Plain>.at(static_cast<int>(value))));
    } else if constexpr (std::is_same_v<Plain, bool>) {
      out.Bool(value);
    } else if constexpr (std::is_integral_v<T>) {
      out.Int(static_cast<Index>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      out.Double(value);
    } else if constexpr (std::is_same_v<Plain, std::string>) {
      out.String(value);
    } else if constexpr (std::is_same_v<Plain, SourcePtr>) {
      out.Int(bodies(value));
    } else if constexpr (requires { value.has_value(); }) {
      value ? write(*value) : out.Null();
    } else if constexpr (requires { value.begin(); }) {
      out.Vector([&] {
        for (typename Plain::value_type element : value) write(element);
      });
    } else {
      out.Map([&, copy = value]() mutable { write_fields(copy); });
    }
  }
};

/// A field that the file leaves out keeps its default. One that we do not know is an error.
struct AttributeReader {
  flexbuffers::Reference map;
  const std::vector<SourcePtr>& bodies;
  std::size_t found = 0;

  void operator()(std::string_view name, auto& value) {
    const flexbuffers::TypedVector keys = map.AsMap().Keys();
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (keys[i].AsKey() != name) continue;
      ++found;
      within(name, [&] { read(map.AsMap().Values()[i], value); });
    }
  }

  template <class T>
  void read_fields(T& value) {
    require(map.IsMap(), "expected a map");
    if constexpr (std::is_same_v<T, Elementwise>) {
      std::string name;
      (*this)("function", name);
      value = Elementwise::named(name);
    } else if constexpr (std::is_same_v<T, TensorType> || std::is_same_v<T, TensorInfo>) {
      if constexpr (requires { value.name; }) (*this)("name", value.name);
      (*this)("dtype", value.dtype);
      (*this)("shape", value.shape);
    } else if constexpr (HasFields<T>) {
      value.attributes(*this);
    }
    if (found != map.AsMap().size())
      unsupported("it has an attribute that this version of bitmill does not know");
  }

  template <class T>
  void read(flexbuffers::Reference from, T& value) const {
    if constexpr (std::is_enum_v<T>) {
      const auto* name = std::ranges::find(kEnumerators<T>, text_of(from));
      if (name == kEnumerators<T>.end() || name->empty())
        unsupported("'{}' is not known to this version of bitmill", text_of(from));
      value = static_cast<T>(name - kEnumerators<T>.begin());
    } else if constexpr (std::is_integral_v<T>) {
      require(from.IsInt() || from.IsBool(), "expected an integer");
      value = static_cast<T>(from.AsInt64());
    } else if constexpr (std::is_floating_point_v<T>) {
      require(from.IsFloat(), "expected a real number");
      value = static_cast<T>(from.AsDouble());
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = text_of(from);
    } else if constexpr (std::is_same_v<T, SourcePtr>) {
      require(from.IsInt() && from.AsUInt64() < bodies.size(), "there is no such graph");
      value = bodies[from.AsUInt64()];
    } else if constexpr (requires { value.has_value(); }) {
      value.reset();
      if (!from.IsNull()) read(from, value.emplace());
    } else if constexpr (requires { value.begin(); }) {
      read_list(list_of(from), value);
    } else {
      AttributeReader{from, bodies}.read_fields(value);
    }
  }

  template <class T>
  void read_list(const flexbuffers::Vector& list, T& values) const {
    values = {};
    if constexpr (requires { std::tuple_size<T>::value; })
      require(list.size() == values.size(), "expected {} elements", values.size());
    for (std::size_t i = 0; i < list.size(); ++i) {
      typename T::value_type element{};
      read(list[i], element);
      if constexpr (requires { values.push_back(element); }) {
        values.push_back(element);
      } else {
        values[i] = element;
      }
    }
  }
};

}  // namespace bitmill::bml
