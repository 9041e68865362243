#pragma once

#include <cstdio>
#include <memory>
#include <vector>
#include "bitmill/tensor.h"

namespace bitmill {

/// Lists of tensors in a temporary file, which has no name and goes when this does.
class Spool {
 public:
  Spool();

  void add(const std::vector<Tensor>& tensors);
  Index size() const { return std::ssize(entries_); }
  std::vector<Tensor> operator[](Index number) const;

 private:
  struct Entry {
    Index offset;
    std::vector<TensorType> types;
  };

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::vector<Entry> entries_;
  Index end_ = 0;
};

}  // namespace bitmill
