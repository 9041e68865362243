#include "quantize/spool.h"
#include <fcntl.h>
#include <unistd.h>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include "core/check.h"

namespace bitmill {
namespace {

std::string temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder == nullptr || *folder == '\0' ? "/tmp" : folder;
}

void require_success(bool succeeded) {
  if (succeeded) return;
  throw Error(Error::Kind::system,
              fmt::format("cannot keep the samples in {}: {}", temporary_folder(),
                          std::generic_category().message(errno)));
}

std::FILE* open_nameless() {
  std::string path = temporary_folder() + "/bitmill-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  require_success(descriptor >= 0);
  unlink(path.c_str());
  return fdopen(descriptor, "w+b");
}

}  // namespace

Spool::Spool() : file_(open_nameless(), std::fclose) { require_success(file_ != nullptr); }

void Spool::add(const std::vector<Tensor>& tensors) {
  Entry& entry = entries_.emplace_back(Entry{end_, {}});
  require_success(fseeko(file_.get(), end_, SEEK_SET) == 0);
  for (const Tensor& tensor : tensors) {
    entry.types.push_back(tensor.type());
    require_success(tensor.size() == 0 ||
                    std::fwrite(tensor.raw(), tensor.bytes().size(), 1, file_.get()) == 1);
    end_ += tensor.type().bytes();
  }
  require_success(std::fflush(file_.get()) == 0);
}

std::vector<Tensor> Spool::operator[](Index number) const {
  require_success(fseeko(file_.get(), entries_[number].offset, SEEK_SET) == 0);
  std::vector<Tensor> tensors;
  for (const TensorType& type : entries_[number].types) {
    const Tensor& tensor = tensors.emplace_back(type);
    require_success(tensor.size() == 0 ||
                    std::fread(tensor.raw(), tensor.bytes().size(), 1, file_.get()) == 1);
  }
  return tensors;
}

}  // namespace bitmill
