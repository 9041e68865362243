#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include <functional>
#include "bitmill/dims.h"

namespace bitmill {

/// A regular file, held open for reading. It may be renamed or removed meanwhile.
class File {
 public:
  /// The whole file in memory, for as long as `owner` lives.
  struct Mapping {
    std::string_view bytes;
    std::shared_ptr<void> owner;
  };

  /// Errors give the cause alone: the caller knows what the file is to the user.
  explicit File(const std::filesystem::path& path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::filesystem::path& path() const { return path_; }
  Index size() const { return version_.size; }

  Mapping map() const;

  /// Throws if the file has been written to since it was opened.
  void read(Index offset, std::span<std::byte> into) const;

 private:
  struct Version {
    Index size = 0;
    Index modified_ns = 0;
    bool regular = false;
    bool operator==(const Version&) const = default;
  };
  Version current_version() const;

  std::filesystem::path path_;
  int descriptor_;
  Version version_;
};

using ByteSink = std::function<void(std::string_view)>;

/// The file is whole or as it was: the bytes go to another beside it, which then takes its name.
void write_file(const std::filesystem::path& path,
                const std::function<void(const ByteSink&)>& write);

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  write_file(path, [&](const ByteSink& sink) { sink(bytes); });
}

}  // namespace bitmill
