#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace bitmill {

/// Everything that bitmill throws. The message names the file, the node and the cause.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    invalid,      ///< The model or the input breaks its own format's rules.
    unsupported,  ///< It is well formed, but asks for something that bitmill lacks.
    limit,        ///< It costs more, or needs more memory, than the options allow.
    system,       ///< A file or memory could not be had.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

  /// The same error, with the place where it happened in front.
  Error within(std::string_view place) const {
    return place.empty() ? *this : Error(kind_, std::string(place) + ": " + what());
  }

 private:
  Kind kind_;
};

}  // namespace bitmill
