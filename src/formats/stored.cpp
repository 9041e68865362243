#include "formats/stored.h"

#include <bit>

namespace bitmill {

static_assert(std::endian::native == std::endian::little);

ConstantPtr stored_in(const std::shared_ptr<const File>& file, Index offset, const TensorType& type,
                      bool is_external) {
  require(offset >= 0 && offset <= file->size() - type.bytes(),
          "the weights are cut short at {} bytes", file->size());
  const bool is_bool = type.dtype == DType::boolean;
  const auto read = [=](Index first, std::span<std::byte> bytes) {
    file->read(offset + first, bytes);
    if (!is_bool) return;
    for (std::byte& flag : bytes) flag = std::min(flag, std::byte{1});
  };
  return Constant::stored(type, read, is_external);
}

}  // namespace bitmill
