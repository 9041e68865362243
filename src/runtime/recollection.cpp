#include "runtime/recollection.h"

namespace bitmill {

std::vector<Tensor> Recollection::completed(std::vector<Tensor> inputs, Index runs,
                                            const std::vector<Tensor>& variables) const {
  const auto put = [&](std::size_t place, Tensor tensor) {
    inputs.resize(std::max(inputs.size(), place + 1));
    inputs[place] = std::move(tensor);
  };
  if (places_.run_number) put(*places_.run_number, Tensor::of<Index>({}, {runs}));
  if (places_.is_fresh) put(*places_.is_fresh, Tensor::of<bool>({}, {variables.empty()}));
  for (std::size_t i = 0; i < places_.variables.size(); ++i) {
    put(places_.variables[i], variables.empty() ? Tensor({DType::f32, {0}}) : variables[i]);
  }
  return inputs;
}

std::vector<Tensor> Recollection::run(std::vector<Tensor> inputs, const Run& run_graph) {
  if (!has_variables()) {
    return run_graph(completed(std::move(inputs), places_.run_number ? runs_++ : 0, {}));
  }
  const std::lock_guard lock(mutex_);
  std::vector<Tensor> outputs = run_graph(completed(std::move(inputs), runs_++, variables_));
  variables_.assign(outputs.end() - std::ssize(places_.variables), outputs.end());
  outputs.resize(outputs.size() - variables_.size());
  return outputs;
}

void Recollection::reset() {
  const std::lock_guard lock(mutex_);
  variables_.clear();
  runs_ = 0;
}

}  // namespace bitmill
