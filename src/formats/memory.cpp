#include "formats/memory.h"
#include "ops/control.h"

namespace bitmill {

Value MemoryBuilder::input_at(std::optional<std::size_t>& place) {
  Graph& graph = *source_.graph;
  if (!place) {
    place = graph.inputs().size();
    graph.input();
  }
  return graph.inputs()[*place];
}

Value MemoryBuilder::run_number() { return input_at(memory_.run_number); }

Value MemoryBuilder::read(const std::string& name, Value initial) {
  for (const auto& [known, value] : read_) {
    if (known == name) return value;
  }
  std::optional<std::size_t> place;
  const Value stored = input_at(place);
  memory_.variables.push_back(*place);
  return read_.emplace_back(name, make(Choose{}, {initial, stored, input_at(memory_.is_fresh)}))
      .second;
}

ModelMemory MemoryBuilder::finish() {
  for (const auto& [name, value] : read_) {
    source_.graph->outputs.push_back(assigned(name) ? assigned(name) : value);
  }
  if (memory_.is_fresh) {
    source_.decides_shapes.resize(*memory_.is_fresh + 1);
    source_.decides_shapes.back() = true;
  }
  return memory_;
}

}  // namespace bitmill
