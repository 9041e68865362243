#include "runtime/probes.h"
#include <unordered_set>

namespace bitmill {

Probes::Probes(Source& source, const std::vector<TensorInfo>& outputs)
    : source_(source),
      taps_(std::exchange(source.graph->taps, {})),
      declared_outputs_(outputs.size()) {
  std::unordered_set<std::string_view> names;
  for (const TensorInfo& output : outputs) names.insert(output.name);
  std::erase_if(taps_,
                [&](const Tap& tap) { return tap.name.empty() || names.contains(tap.name); });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    taps_.push_back({outputs[i].name, source.graph->outputs[i]});
  }
  std::ranges::stable_sort(taps_, {}, [](const Tap& tap) { return tap.value.id(); });
}

std::vector<std::string> Probes::names() const {
  std::vector<std::string> names(taps_.size());
  std::ranges::transform(taps_, names.begin(), &Tap::name);
  return names;
}

SourcePtr Probes::giving(const std::vector<std::string>& names) {
  constexpr std::size_t kMostKept = 64;
  const std::lock_guard lock(mutex_);
  if (giving_.contains(names)) return giving_[names];
  Values outputs;
  for (const std::string& name : names) {
    const auto tap = std::ranges::find(taps_, name, &Tap::name);
    require(tap != taps_.end(), "there is no tensor '{}'", name);
    outputs.push_back(tap->value);
  }
  const Values& all = source_.graph->outputs;
  outputs.insert(outputs.end(), all.begin() + static_cast<Index>(declared_outputs_),
                 all.end());  // The variables.
  if (giving_.size() >= kMostKept) giving_.clear();
  return giving_[names] = copy(outputs, {});
}

SourcePtr Probes::tapping() {
  const std::lock_guard lock(mutex_);
  if (!tapping_) tapping_ = copy(source_.graph->outputs, taps_);
  return tapping_;
}

SourcePtr Probes::copy(const Values& outputs, const std::vector<Tap>& taps) const {
  auto source = std::make_shared<Source>();
  source->decides_shapes = source_.decides_shapes;
  Graph& graph = *source->graph;
  while (graph.inputs().size() < source_.graph->inputs().size()) graph.input();
  graph.outputs = instantiate(*source_.graph, graph.inputs(), graph, outputs, taps);
  return source;
}

}  // namespace bitmill
