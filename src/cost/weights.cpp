#include "cost/weights.h"

#include <limits>
#include <map>

namespace bitmill {

Index saturating_sum(Index a, Index b) {
  return __builtin_add_overflow(a, b, &a) ? std::numeric_limits<Index>::max() : a;
}

Index saturating_product(Index a, Index b) {
  return __builtin_mul_overflow(a, b, &a) ? std::numeric_limits<Index>::max() : a;
}

Weight Weight::of(std::string_view row) {
  static const std::map<std::string_view, Weight> kNotOne = {
      {"clip", {2}},       {"cvm_clip", {2}},      {"cvm_lut", {10}},
      {"slice_like", {5}}, {"strided_slice", {5}}, {"take", {10}},
      {"tile", {5}},       {"transpose", {5}},     {"variable", {1, 0}}};
  return kNotOne.contains(row) ? kNotOne.at(row) : Weight();
}

Cost::Node charge(std::string name, std::string op, const Weight& weight, Index size) {
  return {std::move(name), std::move(op), saturating_product(weight.table, size),
          saturating_product(saturating_sum(weight.deployed, kMemoryWeight), size)};
}

void add(Cost& cost, Cost::Node node) {
  cost.iops = saturating_sum(cost.iops, node.iops);
  cost.cvm_ops = saturating_sum(cost.cvm_ops, node.cvm_ops);
  cost.nodes.push_back(std::move(node));
}

}  // namespace bitmill
