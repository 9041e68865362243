#include "runtime/outline.h"
#include <memory_resource>
#include <unordered_map>

namespace bitmill {

// One node of the file has become several of ours. The last of them stands for it.
Outline::Outline(const Graph& graph) {
  std::vector<Node*> nodes = graph.schedule();
  std::erase_if(nodes, [](const Node* node) { return node->is_leaf() || !node->origin; });
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<const Origin*, const Node*> last_of(nodes.size(), &memory);
  for (const Node* node : nodes) last_of[node->origin.get()] = node;
  std::pmr::unordered_map<const Origin*, int> place_of(last_of.size(), &memory);
  entries.reserve(last_of.size());
  for (const Node* node : nodes) {
    if (last_of[node->origin.get()] != node) continue;
    place_of[node->origin.get()] = static_cast<int>(entries.size());
    entries.push_back({node->origin, node->types[0], {}});
  }
  for (const Node* node : nodes) {
    const int place = place_of[node->origin.get()];
    std::vector<int>& inputs = entries[place].inputs;
    for (const Value input : node->inputs) {
      const auto source = input && !input.node().is_leaf()
                              ? place_of.find(input.node().origin.get())
                              : place_of.end();
      if (source != place_of.end() && source->second < place &&
          (inputs.empty() || inputs.back() != source->second)) {
        inputs.push_back(source->second);
      }
    }
  }
}

}  // namespace bitmill
