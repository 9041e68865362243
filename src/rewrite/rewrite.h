#pragma once

#include <map>
#include "graph/graph.h"
#include "rewrite/rule.h"

namespace bitmill {

/// How often each rule fired.
using Firings = std::map<std::string_view, int>;

/// Every rule that is on by default, in the order in which they are tried.
const Rules& all_rules();

/// Two rewrites that concern more than one node's readers, and so have no pattern.
inline constexpr std::string_view kMergeEqualNodes = "merge-equal-nodes";
inline constexpr std::string_view kMergeSiblingProducts = "merge-sibling-products";

/// The names of those two and of the rules.
std::vector<std::string> all_rule_names();

class Rewriter {
 public:
  /// Throws if one of `disabled` is no rule's name.
  explicit Rewriter(const std::vector<std::string>& disabled = {}, Rules rules = all_rules());

  /// Applies the rules to a typed graph until none fires.
  Firings rewrite(Graph& graph) const;

 private:
  Rules rules_;
  bool merges_equal_nodes_;
  bool merges_siblings_;
};

}  // namespace bitmill
