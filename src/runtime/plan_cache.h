#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "graph/stage.h"
#include "plan/builder.h"

namespace bitmill {

/// One stage of a model, compiled for its inputs.
struct CompiledStage {
  Plan plan;
  std::optional<Sequel> sequel;
};

/// Compiles stages on demand, and keeps those that were used last.
class PlanCache {
 public:
  /// Without a back end, graphs go to the plain evaluator as they are.
  PlanCache(std::unique_ptr<Backend> backend, int threads, std::size_t capacity)
      : backend_(std::move(backend)), threads_(threads), capacity_(capacity) {}

  std::shared_ptr<const CompiledStage> find(const SourcePtr& source,
                                            std::span<const Tensor> inputs);

 private:
  struct Entry {
    SourcePtr source;
    std::vector<Tensor> inputs;  ///< With elements only where they decide shapes.
    std::shared_ptr<const CompiledStage> stage;

    bool fits(const Source& other, std::span<const Tensor> others) const;
  };

  CompiledStage compile(const Source& source, std::span<const Tensor> inputs);

  std::unique_ptr<Backend> backend_;
  int threads_;
  std::size_t capacity_;
  std::mutex mutex_;
  Weights weights_;
  std::list<Entry> entries_;  ///< The one used last comes first.
};

}  // namespace bitmill
