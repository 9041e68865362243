#include "runtime/gate.h"

#include <algorithm>

#include "cost/weights.h"

namespace bitmill {

Price Gate::price(std::span<const Tensor> inputs, Index runs) const {
  const Price once = price_nodes(source_, inputs);
  std::vector<Cost::Node> nodes;
  for (std::size_t i = 0; !model_.is_all_prepaid && i < model_.inputs.size(); ++i) {
    nodes.push_back(
        charge(model_.inputs[i].name, "variable", Weight::of("variable"), inputs[i].size()));
  }
  nodes.insert(nodes.end(), model_.prepaid.begin(), model_.prepaid.end());
  if (!model_.is_all_prepaid) {
    nodes.insert(nodes.end(), once.cost.nodes.begin(), once.cost.nodes.end());
  }

  Price all{{.unbounded_because = once.cost.unbounded_because}, once.largest_bytes};
  for (const auto& [name, op, iops, cvm_ops] : nodes) {
    add(all.cost, {name, op, saturating_product(iops, runs), saturating_product(cvm_ops, runs)});
  }
  return all;
}

void Gate::admit(std::span<const Tensor> inputs, Index runs) {
  constexpr std::size_t kMostKept = 256;
  if (!max_cost_ && !max_memory_) return;
  std::pair<std::vector<TensorType>, Index> call{{}, runs};
  for (const Tensor& input : inputs) call.first.push_back(input.type());
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(admitted_, call) > 0) return;

  const auto [cost, largest_bytes] = price(inputs, runs);
  if (!cost.unbounded_because.empty()) {
    over_limit("it has no finite cost: {}", cost.unbounded_because);
  }
  if (max_cost_ && cost.iops > *max_cost_) {
    const Cost::Node dearest = std::ranges::max(cost.nodes, {}, &Cost::Node::iops);
    over_limit("it costs {} iops, over the limit of {}; the dearest is node '{}' ({}), with {}",
               cost.iops, *max_cost_, dearest.name, dearest.op, dearest.iops);
  }
  if (max_memory_ && largest_bytes > *max_memory_) {
    over_limit("one of its tensors takes {} bytes, over the memory limit of {}", largest_bytes,
               *max_memory_);
  }
  if (admitted_.size() == kMostKept) admitted_.clear();
  admitted_.push_back(call);
}

}  // namespace bitmill
