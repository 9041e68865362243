#include "ops/control.h"

#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

Tensor stack(const std::vector<Tensor>& layers) {
  const TensorType& type = layers[0].type();
  Tensor stacked({type.dtype, Shape{std::ssize(layers)} + type.shape});
  std::byte* next = stacked.raw();
  for (const Tensor& layer : layers) {
    require(layer.type() == type, "a stacked output changed from {} to {}", type, layer.type());
    next = std::ranges::copy(layer.bytes(), next).out;
  }
  return stacked;
}

}  // namespace

Values If::expand(std::span<const Value> inputs) const {
  const bool condition = only_element<bool>(inputs.back().constant()->load());
  const Graph& body = *(condition ? yes : no)->graph;
  const std::size_t first = condition ? 0 : yes->graph->inputs().size();
  return instantiate(body, inputs.subspan(first, body.inputs().size()), inputs.back().graph());
}

std::vector<Tensor> Loop::run(std::span<const Tensor> inputs, const Runner& runner) const {
  const auto limit = only_element<Index>(inputs[0]);
  std::vector<Tensor> state(inputs.begin(), inputs.end());
  std::vector<std::vector<Tensor>> layers(empty_stacks.size());
  for (Index i = 0; i < limit && only_element<bool>(state[1]); ++i) {
    state[0] = Tensor::of<Index>({}, {i});
    const std::vector<Tensor> results = runner(body, state);
    std::copy_n(results.begin(), 1 + carried, state.begin() + 1);
    for (std::size_t k = 0; k < layers.size(); ++k) layers[k].push_back(results[1 + carried + k]);
  }
  std::vector<Tensor> results(state.begin() + 2, state.begin() + 2 + carried);
  for (std::size_t k = 0; k < layers.size(); ++k) {
    results.push_back(layers[k].empty() ? Tensor(empty_stacks[k]) : stack(layers[k]));
  }
  return results;
}

Value JoinLayers::expand(Value stack) const {
  const Shape layer = stack.shape().from(1);
  const Index along = resolve_axis(axis, layer.size());
  return reshape(move_axis(stack, 0, along), layer.with(along, layer[along] * stack.shape()[0]));
}

}  // namespace bitmill
