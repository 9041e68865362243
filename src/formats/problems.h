#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitmill/error.h"

namespace bitmill {

/// Collects what is wrong with a model, so that one error can list all of it.
class Problems {
 public:
  /// `subject` is the kind of thing ("Conv", "input"), and `name` says which one.
  void add(std::string_view subject, std::string_view name, const Error& error);

  /// Calls `action`, and notes any error rather than throwing it.
  void attempt(std::string_view subject, std::string_view name, auto&& action) {
    try {
      action();
    } catch (const Error& error) {
      add(subject, name, error);
    }
  }
  /// Things with the same problem share a line.
  void throw_if_any() const;

 private:
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> names_by_problem_;
  Error::Kind kind_ = Error::Kind::unsupported;
};

}  // namespace bitmill
