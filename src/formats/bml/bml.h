// bitmill's own model file. docs/bml.md defines it.
#pragma once

#include <cstdint>
#include <filesystem>
#include "formats/formats.h"

namespace bitmill::bml {

inline constexpr std::string_view kMagic =
    "\x89"
    "BML\r\n\x1A\n";
inline constexpr std::uint32_t kVersion = 1;

/// The last bytes of a file. The last eight are the same in every version.
struct Trailer {
  std::uint64_t index_bytes;  ///< Once it is inflated.
  std::uint64_t index_offset;
  std::uint32_t version;
  std::uint32_t checksum;  ///< The CRC-32 of every byte before it.
};

ImportedModel import_model(const std::filesystem::path& path);

/// `main` takes the place of the model's own source.
void save_model(const ImportedModel& model, const Source& main, const std::filesystem::path& path);

}  // namespace bitmill::bml
