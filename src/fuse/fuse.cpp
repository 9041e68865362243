#include "fuse/fuse.h"
#include <algorithm>

namespace bitmill {
namespace {

/// Groups run in the order of their numbers. A node may join only the last of those that it reads,
/// whose turn comes after all its other inputs are ready. A group that nothing has read yet may be
/// put off, and so become part of a later one. Neither move can make a cycle.
class Fuser {
 public:
  explicit Fuser(const Graph& graph) : number_of_(graph) {}

  void place(Node& node) {
    std::size_t number = 0;
    for (const Value input : node.inputs) {
      if (input) number = std::max(number, number_of_[input]);
    }
    const bool is_simple = role_of(node) == Role::simple;
    Refusal refusal = number == 0 ? Refusal::none : slots_[number].group.refuses(node);
    // A root that joins takes the whole group as its prologue, which no earlier reader could wait
    // for.
    if (number > 0 && refusal == Refusal::none && !is_simple && slots_[number].is_read)
      refusal = Refusal::reads_in_place;
    const bool joins = number > 0 && refusal == Refusal::none;
    if (joins) {
      if (is_simple) gather_inputs(node, number);
      slots_[number].group.add(node);
    } else {
      number = open_group(node, is_simple);
      slots_[number].group.apart_because = refusal;
    }
    assign(node, number);
    for (const Value input : node.inputs) {
      if (input && number_of_[input] != number) slots_[number_of_[input]].is_read = true;
    }
  }

  std::vector<Group> groups() && {
    std::vector<Group> groups;
    for (Slot& slot : slots_) {
      if (slot.is_used) groups.push_back(std::move(slot.group));
    }
    return groups;
  }

 private:
  struct Slot {
    Group group;
    bool is_used = false;
    bool is_read = false;
  };

  void assign(Node& node, std::size_t number) {
    for (int i = 0; i < node.op.result_count(); ++i) number_of_[node.result(i)] = number;
  }

  bool can_wait(std::size_t number) const {
    return slots_[number].is_used && !slots_[number].is_read;
  }

  Group take(std::size_t from, std::size_t to) {
    for (Node* node : slots_[from].group.nodes()) assign(*node, to);
    return std::exchange(slots_[from], {}).group;
  }

  void gather_inputs(const Node& node, std::size_t number) {
    for (const Value input : node.inputs) {
      const std::size_t other = number_of_[input];
      if (other != number && can_wait(other) &&
          slots_[number].group.refuses(slots_[other].group) == Refusal::none) {
        slots_[number].group.absorb(take(other, number));
      }
    }
  }

  /// A simple node that cannot join the last of its inputs may still go on from another.
  std::size_t open_group(Node& node, bool is_simple) {
    const std::size_t number = slots_.size();
    const auto earlier = std::ranges::find_if(node.inputs, [&](Value input) {
      return is_simple && can_wait(number_of_[input]) &&
             slots_[number_of_[input]].group.refuses(node) == Refusal::none;
    });
    if (earlier == node.inputs.end()) {
      slots_.push_back({Group::of(node), true});
    } else {
      slots_.push_back({take(number_of_[*earlier], number), true});
      gather_inputs(node, number);
      slots_[number].group.add(node);
    }
    return number;
  }

  std::vector<Slot> slots_{1};  ///< Number 0 is for inputs and constants.
  ValueMap<std::size_t> number_of_;
};

/// A value is stored if it is read outside its own part of a group. Only a root gets its input from
/// the prologue without that.
std::vector<Group> with_outputs(const Graph& graph, std::vector<Group> groups) {
  std::vector<std::pair<Group*, Node*>> members;
  for (Group& group : groups) {
    for (Node* node : group.prologue ? group.prologue->epilogue : std::vector<Node*>())
      members.emplace_back(group.prologue.get(), node);
    if (group.root != nullptr) members.emplace_back(&group, group.root);
    for (Node* node : group.epilogue) members.emplace_back(&group, node);
  }
  ValueMap<const Group*> part_of(graph);
  ValueMap<char> is_stored(graph);
  for (const Value output : graph.outputs) is_stored[output] = 1;
  for (const auto& [part, node] : members) {
    part_of[node->result()] = part;
    for (const Value input : node->inputs) {
      if (input && part_of[input] != part && !(node == part->root && part->prologue))
        is_stored[input] = 1;
    }
  }
  for (const auto& [part, node] : members) {
    for (int i = 0; i < node->op.result_count(); ++i) {
      if (is_stored[node->result(i)] != 0) part->outputs.push_back(node->result(i));
    }
  }
  return groups;
}

}  // namespace

std::vector<Group> fuse(const Graph& graph) {
  Fuser fuser(graph);
  for (Node* node : graph.schedule()) {
    if (!node->is_leaf()) fuser.place(*node);
  }
  return with_outputs(graph, std::move(fuser).groups());
}

std::vector<Group> leave_unfused(const Graph& graph) {
  std::vector<Group> groups;
  for (Node* node : graph.schedule()) {
    if (!node->is_leaf()) groups.push_back({.root = node});
  }
  return with_outputs(graph, std::move(groups));
}

}  // namespace bitmill
