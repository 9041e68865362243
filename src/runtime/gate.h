#pragma once

#include <mutex>

#include "bitmill/model.h"
#include "cost/pricing.h"
#include "formats/formats.h"

namespace bitmill {

/// Prices runs, and refuses those that are over the options' limits.
class Gate {
 public:
  Gate(const ImportedModel& model, const Source& source, const Options& options)
      : model_(model),
        source_(source),
        max_cost_(options.max_cost),
        max_memory_(options.max_memory) {}

  /// Of so many runs. It reads only the types of the graph's inputs.
  Price price(std::span<const Tensor> inputs, Index runs) const;

  void admit(std::span<const Tensor> inputs, Index runs);

 private:
  const ImportedModel& model_;
  const Source& source_;
  std::optional<Index> max_cost_;
  std::optional<Index> max_memory_;
  std::mutex mutex_;
  std::vector<std::pair<std::vector<TensorType>, Index>> admitted_;
};

}  // namespace bitmill
