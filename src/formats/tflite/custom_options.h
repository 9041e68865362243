#pragma once

#include <flatbuffers/flexbuffers.h>
#include "formats/tflite/node.h"

namespace bitmill::tflite {

/// The options of a custom operator: a FlexBuffer map.
class CustomOptions {
 public:
  explicit CustomOptions(const Node& node)
      : bytes_(node.custom_options.begin(), node.custom_options.end()) {
    require(bytes_.size() >= 3 && flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size()),
            "its options are damaged");
  }

  flexbuffers::Reference operator[](const char* name) const {
    return flexbuffers::GetRoot(bytes_).AsMap()[name];
  }

  Index integer(const char* name) const {
    require(!(*this)[name].IsNull(), "its option {} is missing", name);
    return (*this)[name].AsInt32();
  }

 private:
  std::vector<std::uint8_t> bytes_;  ///< A copy, which is aligned.
};

}  // namespace bitmill::tflite
