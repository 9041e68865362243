#include "fuse/fuse.h"
#include <algorithm>
#include "ops/codes.h"

namespace bitmill {
namespace {

/// Codes, or else int16.
bool is_narrow(DType dtype) { return is_code(dtype) || dtype == DType::i16; }

/// Groups run in the order of their numbers. A node may join only the last of those that it reads,
/// whose turn comes after all its other inputs are ready. A group that nothing has read yet may be
/// put off, and so become part of a later one. Neither move can make a cycle.
class Fuser {
 public:
  Fuser(const Graph& graph, const std::vector<Node*>& schedule)
      : uses_(count_uses(graph, schedule)), number_of_(graph), put_off_(graph) {
    for (const Value output : graph.outputs) ++uses_[output];
  }

  /// What widens codes waits for its reader, and joins that one's group. So the codes are stored.
  void visit(Node& node) {
    put_off_[node.result()] = length_of_widening(node);
    if (put_off_[node.result()] == 0) {
      place(node, role_of(node) == Role::simple ? last_group_read(node) : 0);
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
  static constexpr int kMostPutOff = 32;
  /// As `earliest`: in a group that is not there yet.
  static constexpr std::size_t kApart = -1;

  /// How many operators lead from codes to this one; or 0 if it does not widen them for one reader.
  int length_of_widening(Node& node) const {
    if (role_of(node) != Role::simple || is_narrow(node.types[0].dtype) ||
        uses_[node.result()] > 1) {
      return 0;
    }
    int length = 0;
    for (const Value input : node.inputs) {
      if (put_off_[input] > 0 || is_narrow(input.dtype())) {
        length = std::max(length, put_off_[input] + 1);
      } else if (!input.constant() && input.size() > 1) {
        return 0;
      }
    }
    return length <= kMostPutOff ? length : 0;
  }

  std::size_t last_group_read(const Node& node) const {
    std::size_t number = 0;
    for (const Value input : node.inputs) {
      if (input) {
        number = std::max(number,
                          put_off_[input] > 0 ? last_group_read(input.node()) : number_of_[input]);
      }
    }
    return number;
  }

  /// Into group `earliest` or a later one.
  void place(Node& node, std::size_t earliest) {
    // For a root that computes its input as it goes, that work must make a group of its own.
    const bool is_fed = role_of(node) == Role::root && streams_its_input(node);
    for (const Value input : node.inputs) {
      if (input && std::exchange(put_off_[input], 0) > 0) {
        place(input.node(), is_fed ? kApart : earliest);
      }
    }
    const bool reads_codes = is_narrow(node.inputs[0].dtype());
    const std::size_t number_read =
        std::max(last_group_read(node), earliest == kApart ? 0 : earliest);
    std::size_t number = earliest == kApart && reads_codes ? 0 : number_read;
    const bool is_simple = role_of(node) == Role::simple;
    Refusal refusal = number == 0 ? Refusal::none : slots_[number].group.refuses(node);
    // A root that joins takes the whole group as its prologue, which no earlier reader could wait
    // for.
    if (number > 0 && refusal == Refusal::none && !is_simple && slots_[number].is_read) {
      refusal = Refusal::reads_in_place;
    }
    const bool joins = number > 0 && refusal == Refusal::none;
    if (joins) {
      if (is_simple) gather_inputs(node, number);
      slots_[number].group.add(node);
    } else {
      number = open_group(node, is_simple && !(earliest == kApart && reads_codes));
      slots_[number].group.apart_because = refusal;
    }
    assign(node, number);
    for (const Value input : node.inputs) {
      if (input && number_of_[input] != number) slots_[number_of_[input]].is_read = true;
    }
  }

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
  ValueMap<int> uses_;
  ValueMap<std::size_t> number_of_;
  ValueMap<int> put_off_;  ///< For a widening that waits, its length.
};

/// A value is stored if it is read outside its own part of a group. Only a root gets its input from
/// the prologue without that.
std::vector<Group> with_outputs(const Graph& graph, std::vector<Group> groups) {
  std::vector<std::pair<Group*, Node*>> members;
  for (Group& group : groups) {
    for (Node* node : group.prologue ? group.prologue->epilogue : std::vector<Node*>()) {
      members.emplace_back(group.prologue.get(), node);
    }
    if (group.root != nullptr) members.emplace_back(&group, group.root);
    for (Node* node : group.epilogue) members.emplace_back(&group, node);
  }
  ValueMap<const Group*> part_of(graph);
  ValueMap<char> is_stored(graph);
  for (const Value output : graph.outputs) is_stored[output] = 1;
  for (const auto& [part, node] : members) {
    part_of[node->result()] = part;
    for (const Value input : node->inputs) {
      if (input && part_of[input] != part && !(node == part->root && part->prologue)) {
        is_stored[input] = 1;
      }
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
  const std::vector<Node*> schedule = graph.schedule();
  Fuser fuser(graph, schedule);
  for (Node* node : schedule) {
    if (!node->is_leaf()) fuser.visit(*node);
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
