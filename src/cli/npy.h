// NumPy's .npy and .npz files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <functional>
#include <memory>
#include <vector>
#include "bitmill/model.h"

struct zip;

namespace bitmill::cli {

/// Takes either byte order, and C or Fortran order.
Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);

/// An array whose elements are read a few at a time, in row-major order.
class ArrayStream {
 public:
  /// `read` fills its argument with the next bytes of an .npy file, of which there are `size`.
  ArrayStream(std::function<void(std::span<std::byte>)> read, std::uint64_t size);

  const TensorType& type() const { return type_; }
  Tensor next(const Shape& shape);

 private:
  std::function<void(std::span<std::byte>)> read_;
  TensorType type_;
  bool is_big_endian_ = false;
};

class NpzReader {
 public:
  explicit NpzReader(const std::filesystem::path& path);

  std::vector<std::string> names() const;
  std::unique_ptr<ArrayStream> open(const std::string& name) const;

 private:
  std::shared_ptr<zip> archive_;
};

NamedTensors read_npz(const std::filesystem::path& path);
/// The file is whole or absent: an old one stays until the new one is complete.
void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace bitmill::cli
