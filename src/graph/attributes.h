#pragma once

#include <string_view>

/// Lists a struct's fields. Its member `attributes(visit)` then calls `visit("field", field)` for
/// each, which is how operators are compared, hashed and saved.
#define BITMILL_ATTRIBUTES(...)                                                    \
  void attributes(auto&& visit) { visit_named(visit, #__VA_ARGS__, __VA_ARGS__); } \
  static_assert(true)

namespace bitmill {

/// `names` is "first, second, ...".
void visit_named(auto& visit, std::string_view names, auto& first, auto&... rest) {
  visit(names.substr(0, names.find(',')), first);
  if constexpr (sizeof...(rest) > 0) visit_named(visit, names.substr(names.find(',') + 2), rest...);
}

}  // namespace bitmill
