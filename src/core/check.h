// Throwing errors with formatted messages.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string_view>

#include "bitmill/error.h"
#include "bitmill/tensor.h"

namespace bitmill {

/// Types that print through bitmill's `to_string`.
template <class T>
concept Printable = std::same_as<T, Dims> || std::same_as<T, DType> || std::same_as<T, TensorType>;

[[noreturn]] void throw_error(Error::Kind kind, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(Error::Kind::invalid, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(Error::Kind::unsupported, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void over_limit(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(Error::Kind::limit, format, fmt::make_format_args(args...));
}

template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) throw_error(Error::Kind::invalid, format, fmt::make_format_args(args...));
}

/// Calls `action`, and puts `place` in front of the message of any error.
decltype(auto) within(std::string_view place, auto&& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(place);
  }
}

}  // namespace bitmill

template <bitmill::Printable T>
struct fmt::formatter<T> : formatter<string_view> {
  auto format(const T& value, format_context& context) const {
    return formatter<string_view>::format(bitmill::to_string(value), context);
  }
};
