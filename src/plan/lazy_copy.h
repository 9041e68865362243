#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "core/arithmetic.h"
#include "graph/constant.h"

namespace bitmill {

/// A copy of a stored constant that is read from its file one page at a time, on first use.
/// Most of an embedding table is never looked up, and so never costs time or memory.
class LazyCopy {
 public:
  explicit LazyCopy(ConstantPtr stored);

  /// Only the bytes that were passed to `fetch` may be read.
  const Tensor& tensor() const { return tensor_; }

  /// Any number of threads may call this at once.
  void fetch(Interval bytes);

 private:
  ConstantPtr stored_;
  Tensor tensor_;
  std::vector<std::atomic<bool>> fetched_;  ///< For each page.
  std::mutex mutex_;
};

}  // namespace bitmill
