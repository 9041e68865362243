#include "runtime/plan_cache.h"

#include <algorithm>

#include "rewrite/rewrite.h"

namespace bitmill {

bool PlanCache::Entry::fits(const Source& other, std::span<const Tensor> others) const {
  if (source.get() != &other) return false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].type() != others[i].type()) return false;
    if (other.needs_value(i) && !std::ranges::equal(inputs[i].bytes(), others[i].bytes()))
      return false;
  }
  return true;
}

std::shared_ptr<const CompiledStage> PlanCache::find(const std::shared_ptr<const Source>& source,
                                                     std::span<const Tensor> inputs) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.fits(*source, inputs); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->stage;
  }

  Entry entry{source, {}, std::make_shared<CompiledStage>(compile(*source, inputs))};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    entry.inputs.push_back(source->needs_value(i) ? inputs[i] : Tensor(inputs[i].type(), nullptr));
  }
  entries_.push_front(entry);
  if (entries_.size() > capacity_) entries_.pop_back();
  weights_.forget_unused();
  return entry.stage;
}

CompiledStage PlanCache::compile(const Source& source, std::span<const Tensor> inputs) {
  const Stage stage = specialise(source, inputs);
  Graph& graph = *stage.graph;
  if (!backend_) {
    return {PlanBuilder::build(graph, leave_unfused(graph), Backend(), weights_, 1), stage.rest};
  }
  rewrite(graph);
  return {PlanBuilder::build(graph, fuse(graph), *backend_, weights_, threads_), stage.rest};
}

}  // namespace bitmill
