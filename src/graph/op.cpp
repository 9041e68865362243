#include "graph/op.h"

#include "graph/graph.h"

namespace bitmill {

void Op::evaluate(std::span<const Tensor> tensors) const {
  if (kind_->evaluate != nullptr) return kind_->evaluate(facts_->op, tensors);

  const Tensor& first = tensors.front();
  if (is_view()) {
    const Tensor& result = tensors.back();
    return copy_elements(result.dtype(), first.raw(), view(Layout::dense(first.shape())).value(),
                         result.raw(), Layout::dense(result.shape()));
  }

  // A composite's meaning is its expansion, which folds when its inputs are constants.
  Graph graph;
  Values inputs;
  for (const Tensor& input : tensors.first(tensors.size() - result_count())) {
    inputs.push_back(input.raw() == nullptr ? Value() : graph.constant(input));
  }
  const Values results = expand(inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].constant()->load_into(tensors[inputs.size() + i]);
  }
}

}  // namespace bitmill
