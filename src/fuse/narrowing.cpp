#include "fuse/narrowing.h"

#include "graph/convert.h"
#include "ops/ranges.h"

namespace bitmill {

bool narrow_stored_integers(Graph& graph, const std::vector<Group>& groups) {
  constexpr Index kLeastSize = 256;
  ValueMap<const Group*> maker(graph);
  for (const Group& group : groups) {
    for (const Group* part : {&group, static_cast<const Group*>(group.prologue.get())}) {
      for (const Value x : part == nullptr ? Values() : part->outputs) {
        const bool is_fused = role_of(x.node()) != Role::unfusable;
        if (x.dtype() == DType::i32 && is_fused && x.size() >= kLeastSize) maker[x] = part;
      }
    }
  }
  // Only an elementwise operator widens for free, and only if its operand is not broadcast.
  std::vector<Value*> readings;
  for (const Value output : graph.outputs) maker[output] = nullptr;
  for (const Group& group : groups) {
    for (Node* node : group.nodes()) {
      const bool is_before_root =
          group.prologue && std::ranges::count(group.prologue->epilogue, node) > 0;
      for (Value& x : node->inputs) {
        if (!x || maker[x] == nullptr ||
            maker[x] == (is_before_root ? group.prologue.get() : &group)) {
          continue;
        }
        const bool can_widen = role_of(*node) == Role::simple
                                   ? x.shape() == node->types[0].shape
                                   : streams_its_input(*node) && is_kernel_work(*node);
        can_widen ? readings.push_back(&x) : void(maker[x] = nullptr);
      }
    }
  }

  std::erase_if(readings, [&](const Value* x) { return maker[*x] == nullptr; });
  if (readings.empty()) return false;
  Ranges ranges(graph);
  ValueMap<Value> narrow(graph);
  bool has_changed = false;
  for (Value* x : readings) {
    const Bounds bounds = ranges.of(*x);
    if (!bounds.within(Bounds::of(DType::i16))) continue;
    graph.origin = x->node().origin;
    if (!narrow[*x]) {
      narrow[*x] = convert(*x, bounds.within(Bounds::of(DType::i8)) ? DType::i8 : DType::i16);
    }
    *x = convert(narrow[*x], DType::i32);
    has_changed = true;
  }
  return has_changed;
}

}  // namespace bitmill
