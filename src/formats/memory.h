#pragma once

#include <map>
#include <optional>
#include "graph/stage.h"

namespace bitmill {

/// What a model keeps from one run to the next. It reaches the graph as inputs after the declared
/// ones, whose places stand here; the variables' new values leave as outputs after the declared
/// ones.
struct ModelMemory {
  std::optional<std::size_t> run_number;  ///< An int64: how many runs came before.
  std::optional<std::size_t> is_fresh;    ///< A bool: the variables hold nothing yet.
  std::vector<std::size_t> variables;
  BITMILL_ATTRIBUTES(run_number, is_fresh, variables);
};

/// Gives a model's main graph its memory, as an importer finds the need.
class MemoryBuilder {
 public:
  explicit MemoryBuilder(Source& source) : source_(source) {}

  bool serves(const Graph& graph) const { return &graph == source_.graph.get(); }
  Value run_number();
  /// The variable as the run finds it, which is `initial` at first.
  Value read(const std::string& name, Value initial);
  void assign(const std::string& name, Value value) { assigned_[name] = value; }
  /// What was assigned in this run, or else null.
  Value assigned(const std::string& name) const {
    return assigned_.contains(name) ? assigned_.at(name) : Value();
  }
  /// Call it once the graph has its declared outputs.
  ModelMemory finish();

 private:
  Value input_at(std::optional<std::size_t>& place);

  Source& source_;
  ModelMemory memory_;
  std::vector<std::pair<std::string, Value>> read_;
  std::map<std::string, Value> assigned_;
};

}  // namespace bitmill
