#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include "formats/memory.h"

namespace bitmill {

/// The contents of a model's memory. Runs of a model with variables take turns.
class Recollection {
 public:
  using Run = std::function<std::vector<Tensor>(std::vector<Tensor>)>;

  explicit Recollection(ModelMemory places) : places_(std::move(places)) {}

  bool has_variables() const { return !places_.variables.empty(); }
  /// `inputs` and what a first run gets after them.
  std::vector<Tensor> for_first_run(std::vector<Tensor> inputs) const {
    return completed(std::move(inputs), 0, {});
  }
  /// Passes the graph's inputs to `run_graph`, and keeps the variables from its outputs. A run that
  /// fails leaves them as they were.
  std::vector<Tensor> run(std::vector<Tensor> inputs, const Run& run_graph);
  void reset();

 private:
  std::vector<Tensor> completed(std::vector<Tensor> inputs, Index runs,
                                const std::vector<Tensor>& variables) const;

  ModelMemory places_;
  std::atomic<Index> runs_ = 0;
  std::mutex mutex_;
  std::vector<Tensor> variables_;  ///< Empty until a run has set them.
};

}  // namespace bitmill
