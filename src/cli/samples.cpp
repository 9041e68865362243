#include "cli/samples.h"
#include <strings.h>
#include <algorithm>
#include <deque>
#include <memory>
#include "cli/inputs.h"
#include "cli/npy.h"
#include "core/check.h"

namespace bitmill::cli {
namespace {

namespace fs = std::filesystem;

bool ends_in(const fs::path& path, std::initializer_list<const char*> extensions) {
  return std::ranges::any_of(extensions, [&](const char* extension) {
    return strcasecmp(path.extension().c_str(), extension) == 0;
  });
}

/// In the order of their names, and without hidden ones.
std::vector<fs::path> samples_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() &&
               ends_in(entry->path(), {".jpg", ".jpeg", ".png", ".npy", ".npz"})) {
      files.push_back(entry->path());
    }
  }
  require(!files.empty(), "{}: it has no JPEG, PNG, .npy or .npz files", folder.string());
  std::ranges::sort(files);
  return files;
}

/// The samples of one .npz file.
class Stack {
 public:
  Stack(const std::vector<TensorInfo>& inputs, const fs::path& path) : archive_(path) {
    const std::vector<std::string> names = archive_.names();
    for (const TensorInfo& input : inputs) {
      const bool is_lone = names.size() == 1 && inputs.size() == 1;
      require(is_lone || std::ranges::count(names, input.name) > 0, "it has no array '{}'",
              input.name);
      Part& part =
          parts_.emplace_back(Part{input.name, archive_.open(is_lone ? names[0] : input.name)});
      const Shape& shape = part.array->type().shape;
      require(!shape.empty(), "array '{}' has no axis for the samples", input.name);
      // Either the input's own first axis counts the samples, or a further one does.
      const bool has_further_axis = input.shape && shape.size() == input.shape->size() + 1;
      const Index rows = has_further_axis || !input.shape || input.shape->empty()
                             ? 1
                             : std::max<Index>((*input.shape)[0], 1);
      part.shape = has_further_axis ? shape.from(1) : shape.with(0, rows);
      require(shape[0] % rows == 0 && (parts_.size() == 1 || shape[0] / rows == left_),
              "array '{}' is {}, which does not make whole samples beside the others", input.name,
              shape);
      left_ = shape[0] / rows;
    }
  }

  std::optional<NamedTensors> next() {
    if (left_-- <= 0) return std::nullopt;
    NamedTensors sample;
    for (const Part& part : parts_) sample.emplace(part.name, part.array->next(part.shape));
    return sample;
  }

 private:
  struct Part {
    std::string name;
    std::unique_ptr<ArrayStream> array;
    Shape shape;
  };

  NpzReader archive_;
  std::vector<Part> parts_;
  Index left_ = 0;
};

}  // namespace

Samples read_samples(const std::vector<TensorInfo>& inputs, const std::vector<std::string>& paths,
                     const PixelOptions& pixels) {
  std::deque<fs::path> files;
  for (const std::string& path : paths) {
    std::ranges::copy(fs::is_directory(path) ? samples_in(path) : std::vector<fs::path>{path},
                      std::back_inserter(files));
  }
  return [=, stack = std::shared_ptr<Stack>()]() mutable -> std::optional<NamedTensors> {
    for (; !files.empty(); files.pop_front(), stack.reset()) {
      const fs::path file = files.front();
      if (!ends_in(file, {".npz"})) {
        files.pop_front();
        return read_inputs(inputs, {file}, pixels);
      }
      std::optional<NamedTensors> sample = within(file.string(), [&] {
        if (!stack) stack = std::make_shared<Stack>(inputs, file);
        return stack->next();
      });
      if (sample) return sample;
    }
    return std::nullopt;
  };
}

}  // namespace bitmill::cli
