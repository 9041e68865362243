#include "rewrite/rewrite.h"

#include <unordered_set>

#include <memory_resource>
#include "core/arithmetic.h"
#include "rewrite/siblings.h"

namespace bitmill {
namespace {

/// Hashes and compares nodes by what they compute.
struct Computation {
  std::size_t operator()(const Node* node) const {
    std::size_t hash = node->constant ? node->constant->hash() : node->op.hash();
    for (const Value input : node->inputs) {
      const int id = input ? input.id() : -1;
      hash = node->op.commutes() ? hash + hash_combine(0, id) : hash_combine(hash, id);
    }
    return hash;
  }
  bool operator()(const Node* a, const Node* b) const {
    if (a->constant && b->constant) return *a->constant == *b->constant;
    if (a->op != b->op || a->is_leaf()) return false;
    return a->inputs == b->inputs ||
           (a->op.commutes() && std::equal(a->inputs.begin(), a->inputs.end(), b->inputs.rbegin()));
  }
};

/// One pass over a graph, from its inputs to its outputs. A replaced value forwards to its
/// replacement, and its readers pick that up when their turn comes; so no lists of readers are
/// kept.
class Sweep {
 public:
  Sweep(Graph& graph, const Rules& rules, bool merges, std::size_t most_nodes, Firings& fired)
      : graph_(graph),
        merges_(merges),
        most_nodes_(most_nodes),
        rules_(rules),
        fired_(fired),
        schedule_(graph.schedule()),
        uses_(count_uses(graph, schedule_)),
        forward_(graph),
        match_(uses_) {}

  /// Whether anything changed.
  bool run() {
    std::vector<Node*> pending(schedule_.rbegin(), schedule_.rend());
    while (!pending.empty()) {
      Node& node = *pending.back();
      pending.pop_back();
      const std::size_t old_count = graph_.nodes().size();
      visit(node);
      // What a rule built comes next, before any of its readers.
      for (std::size_t i = graph_.nodes().size(); i-- > old_count;) {
        pending.push_back(&graph_.nodes()[i]);
      }
    }
    for (Value& output : graph_.outputs) output = current(output);
    for (Tap& tap : graph_.taps) follow(tap.value);
    return changed_;
  }

 private:
  Value current(Value value) const {
    while (value && forward_[value]) value = forward_[value];
    return value;
  }

  bool is_live(Node& node) const {
    for (int i = 0; i < node.op.result_count(); ++i) {
      if (uses_[node.result(i)] > 0) return true;
    }
    return false;
  }

  void visit(Node& node) {
    if (!is_live(node)) return;
    for (Value& input : node.inputs) input = current(input);
    if (merges_ && merge_with_equal(node)) return;
    if (node.op.result_count() != 1 || node.is_leaf() || graph_.nodes().size() > most_nodes_) {
      return;
    }
    for (const Rule& rule : rules_) {
      if (try_rule(rule, node.result())) return;
    }
  }

  bool merge_with_equal(Node& node) {
    const auto [entry, is_new] = seen_.insert(&node);
    if (is_new) return false;
    Node& twin = **entry;
    if (!is_live(twin)) {
      seen_.erase(entry);
      seen_.insert(&node);
      return false;
    }
    if (!node.is_leaf()) ++fired_[kMergeEqualNodes];
    for (int i = 0; i < node.op.result_count(); ++i) replace(node.result(i), twin.result(i));
    return true;
  }

  /// A tap may be all that reads a view, and so all that would update it.
  void follow(Value& tapped) const {
    for (Value* link = &tapped; is_derived(*link = current(*link)) && !is_live(link->node());) {
      link = link->node().inputs.data();
    }
  }

  bool try_rule(const Rule& rule, Value value) {
    const Op::Kind* kind = rule.pattern.term().kind;
    if (kind != nullptr && kind != value.node().op.kind()) return false;
    const std::size_t old_count = graph_.nodes().size();
    Value replacement;
    const bool found = match_.search(rule.pattern, value, [&] {
      replacement = rule.replace(match_);
      uses_.grow(graph_);
      forward_.grow(graph_);
      return replacement && replacement.type() == value.type();
    });
    if (!found) return false;
    for (std::size_t i = old_count; i < graph_.nodes().size(); ++i) {
      graph_.nodes()[i].origin = match_.origin_for(graph_.nodes()[i].op);
    }
    ++fired_[rule.name];
    replace(value, replacement);
    return true;
  }

  void replace(Value old_value, Value new_value) {
    const int readers = uses_[old_value];
    add_uses(new_value, readers);
    add_uses(old_value, -readers);
    forward_[old_value] = new_value;
    changed_ = true;
  }

  /// A node reads its inputs only while it is live, so the change may spread upward.
  void add_uses(Value value, int count) {
    for (changes_ = {{value, count}}; !changes_.empty();) {
      const auto [changed, amount] = changes_.back();
      changes_.pop_back();
      Node& node = changed.node();
      const bool was_live = is_live(node);
      uses_[changed] += amount;
      if (is_live(node) == was_live) continue;
      for (const Value input : node.inputs) {
        if (input) changes_.emplace_back(current(input), was_live ? -1 : 1);
      }
    }
  }

  Graph& graph_;
  bool merges_;
  std::size_t most_nodes_;
  const Rules& rules_;
  Firings& fired_;
  std::vector<Node*> schedule_;
  ValueMap<int> uses_;
  ValueMap<Value> forward_;
  Match match_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_set<Node*, Computation, Computation> seen_{2 * schedule_.size(), &memory_};
  std::vector<std::pair<Value, int>> changes_;
  bool changed_ = false;
};

}  // namespace

const Rules& all_rules() {
  static const Rules kRules = [] {
    Rules all;
    for (const Rules& rules : {arithmetic_rules(), layer_rules(), code_rules(), recognition_rules(),
                               folding_rules(), layout_rules()}) {
      all.insert(all.end(), rules.begin(), rules.end());
    }
    return all;
  }();
  return kRules;
}

std::vector<std::string> all_rule_names() {
  std::vector<std::string> names{std::string(kMergeEqualNodes), std::string(kMergeSiblingProducts)};
  for (const Rule& rule : all_rules()) names.emplace_back(rule.name);
  return names;
}

Rewriter::Rewriter(const std::vector<std::string>& disabled, Rules rules)
    : rules_(std::move(rules)) {
  const std::vector<std::string> known = all_rule_names();
  for (const std::string& name : disabled) {
    require(std::ranges::count(known, name) > 0, "there is no rule '{}'; the rules are: {}", name,
            fmt::format("{}", fmt::join(known, ", ")));
  }
  const auto is_disabled = [&](std::string_view name) {
    return std::ranges::count(disabled, name) > 0;
  };
  std::erase_if(rules_, [&](const Rule& rule) { return is_disabled(rule.name); });
  merges_equal_nodes_ = !is_disabled(kMergeEqualNodes);
  merges_siblings_ = !is_disabled(kMergeSiblingProducts);
}

Firings Rewriter::rewrite(Graph& graph) const {
  Firings fired;
  // Far more than rules ever need. If two of them undo each other, the graph is still right.
  const std::size_t most_nodes = 32 * graph.nodes().size() + 1000;
  while (Sweep(graph, rules_, merges_equal_nodes_, most_nodes, fired).run()) {
  }
  if (const int merged = merges_siblings_ ? merge_sibling_products(graph) : 0) {
    fired[kMergeSiblingProducts] = merged;
  }
  return fired;
}

}  // namespace bitmill
