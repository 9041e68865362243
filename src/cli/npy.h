// NumPy's .npy and .npz files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "bitmill/model.h"

namespace bitmill::cli {

/// Takes either byte order, and C or Fortran order.
Tensor decode_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);

NamedTensors read_npz(const std::filesystem::path& path);
/// The file is whole or absent: an old one stays until the new one is complete.
void write_npz(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace bitmill::cli
