#include "core/check.h"

namespace bitmill {

void throw_error(Error::Kind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace bitmill
