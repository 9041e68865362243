#include "gpu/cache.h"

#include <zlib.h>

#include "core/check.h"
#include "core/file.h"

namespace bitmill::gpu {
namespace {

std::filesystem::path path_for(const std::string& key) {
  const char* const own = std::getenv("XDG_CACHE_HOME");
  const char* const home = std::getenv("HOME");
  if ((own == nullptr || *own != '/') && home == nullptr) fail("there is no home folder");
  const auto root = own != nullptr && *own == '/' ? std::filesystem::path(own)
                                                  : std::filesystem::path(home) / ".cache";
  return root / "bitmill" / fmt::format("{:016x}", std::hash<std::string>()(key));
}

std::string heading(const std::string& key, std::string_view value) {
  return fmt::format("{} {}\n{:08x}", key.size(), key,
                     crc32_z(0, reinterpret_cast<const Bytef*>(value.data()), value.size()));
}

}  // namespace

std::optional<std::string> recall(const std::string& key) {
  try {
    const File file(path_for(key));
    std::string entry(file.size(), '\0');
    file.read(0, std::as_writable_bytes(std::span(entry)));
    std::string value = entry.substr(std::min(heading(key, "").size(), entry.size()));
    if (entry.starts_with(heading(key, value))) return value;
  } catch (const Error&) {  // It is not there.
  }
  return std::nullopt;
}

void remember(const std::string& key, std::string_view value) {
  try {
    const std::filesystem::path path = path_for(key);
    std::error_code ignored;
    create_directories(path.parent_path(), ignored);
    write_file(path, heading(key, value) + std::string(value));
  } catch (const Error&) {  // The next load does the work again.
  }
}

}  // namespace bitmill::gpu
