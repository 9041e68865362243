#include "core/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <cstdio>
#include <ctime>
#include "core/check.h"

namespace bitmill {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action) {
  throw Error(Error::Kind::system,
              fmt::format("cannot {}: {}", action, std::generic_category().message(errno)));
}

}  // namespace

File::File(const std::filesystem::path& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_with_errno("open the file");
  version_ = current_version();
  if (!version_.regular) {
    close(descriptor_);
    throw Error(Error::Kind::system, "not a regular file");
  }
}

File::~File() { close(descriptor_); }

File::Version File::current_version() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) return {};
  return {status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec,
          S_ISREG(status.st_mode)};
}

File::Mapping File::map() const {
  const auto length = static_cast<std::size_t>(size());
  if (length == 0) return {};
  void* data = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (data == MAP_FAILED) fail_with_errno("map the file");
  return {{static_cast<const char*>(data), length},
          {data, [length](void* start) { munmap(start, length); }}};
}

void File::read(Index offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("read " + path_.string());
    if (count == 0) break;
    offset += count;
    into = into.subspan(count);
  }
  if (!into.empty() || current_version() != version_) {
    throw Error(Error::Kind::system,
                fmt::format("{} has changed since it was loaded; load it again", path_.string()));
  }
}

void write_file(const std::filesystem::path& path,
                const std::function<void(const ByteSink&)>& write) {
  const auto require_written = [](bool succeeded) {
    if (!succeeded) fail_with_errno("write the file");
  };
  // The time keeps it from meeting the draft of a killed process that had the same number.
  const std::string draft =
      fmt::format("{}.{}-{}.part", path.string(), gettid(), std::time(nullptr));
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(draft.c_str(), "wbxe"),
                                                       std::fclose);
  require_written(file != nullptr);
  try {
    write([&](std::string_view bytes) {
      require_written(std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size());
    });
    require_written(std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0 &&
                    std::fclose(file.release()) == 0 &&
                    std::rename(draft.c_str(), path.c_str()) == 0);
  } catch (...) {
    std::remove(draft.c_str());
    throw;
  }
}

}  // namespace bitmill
