#pragma once

#include <list>
#include <mutex>
#include "bitmill/model.h"
#include "graph/stage.h"
#include "plan/builder.h"
#include "rewrite/rewrite.h"
#include "runtime/outline.h"

namespace bitmill {

/// One stage of a model, compiled for its inputs.
struct CompiledStage {
  Plan plan;
  std::optional<Sequel> sequel;
  std::vector<std::string> taps;  ///< The names of the plan's last outputs, which are extra.
  Outline outline;
  Firings fired;
};

/// Compiles stages on demand, and keeps those that were used last.
class PlanCache {
 public:
  /// `is_exact` asks for a proof that no integer can overflow.
  PlanCache(const Options& options, int threads, bool is_exact);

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

  bool is_exact_;
  bool optimizes_;
  bool rounds_to_float16_;
  Rewriter rewriter_;
  std::unique_ptr<Backend> backend_;
  int threads_;
  std::size_t capacity_;
  std::mutex mutex_;
  Weights weights_;
  std::list<Entry> entries_;  ///< The one used last comes first.
};

}  // namespace bitmill
