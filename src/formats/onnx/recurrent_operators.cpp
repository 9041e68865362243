// ONNX's recurrent layers.
#include <deque>
#include "formats/onnx/operators.h"
#include "ops/recurrent.h"

namespace bitmill::onnx {
namespace {

using N = NodeReader&;
using Activation = Cell::Activation;

/// Those that have an alpha or a beta take the next from these lists.
struct Parameters {
  std::deque<float> alphas;
  std::deque<float> betas;

  Activation read(std::string_view name) {
    using enum Activation::Function;
    if (name == "Sigmoid") return {sigmoid};
    if (name == "Tanh") return {tanh};
    if (name == "Relu") return {leaky_relu, 0};
    if (name == "Softplus") return {softplus};
    if (name == "Softsign") return {softsign};
    if (name == "LeakyRelu") return {leaky_relu, next(alphas, 0.01F)};
    if (name == "Elu") return {elu, next(alphas, 1)};
    if (name == "Affine") return {identity, 0, next(alphas, 1), next(betas, 0)};
    if (name == "HardSigmoid") return {unit_clamp, 0, next(alphas, 0.2F), next(betas, 0.5F)};
    if (name == "ScaledTanh") return {tanh, 0, next(betas, 1), 0, next(alphas, 1)};
    unsupported("activation {} is not supported", name);
  }

  static float next(std::deque<float>& list, float fallback) {
    if (list.empty()) return fallback;
    const float first = list.front();
    list.pop_front();
    return first;
  }
};

std::vector<Activation> activations_of(N node, const Recurrence& op) {
  const std::vector<float> alphas = node.reals("activation_alpha");
  const std::vector<float> betas = node.reals("activation_beta");
  Parameters parameters{{alphas.begin(), alphas.end()}, {betas.begin(), betas.end()}};
  const std::vector<std::string_view> names = node.texts("activations");
  const Index per_direction = op.cell.activations_per_direction();
  std::vector<Activation> activations;
  for (Index i = 0; i < per_direction * op.directions(); ++i) {
    const bool is_gate = per_direction > 1 && i % per_direction == 0;
    activations.push_back(
        parameters.read(i < std::ssize(names) ? names[i] : (is_gate ? "Sigmoid" : "Tanh")));
  }
  return activations;
}

template <Cell::Kind Kind>
Values recurrent(N node) {
  using enum Recurrence::Direction;
  node.ignore("hidden_size");  // The weights say the same.
  Recurrence op{
      {Kind},
      node.choice<Recurrence::Direction>(
          "direction", {{"forward", forward}, {"reverse", reverse}, {"bidirectional", both}})};
  op.cell.activations = activations_of(node, op);
  if (node.has("clip")) op.cell.clip = node.real("clip", 0);
  op.cell.reset_after_product = node.flag("linear_before_reset");
  op.cell.forgets_what_enters = node.flag("input_forget");

  const bool batch_first = node.flag("layout");
  const auto time_first = [&](Value x) { return x && batch_first ? move_axis(x, 0, 1) : x; };
  const Values results =
      node.graph.add(Recurrent{op}, {time_first(node.input(0)), node.input(1), node.input(2),
                                     node.optional_input(3), node.optional_input(4),
                                     time_first(node.optional_input(5)),
                                     time_first(node.optional_input(6)), node.optional_input(7)});
  return {batch_first ? move_axis(results[0], 2, 0) : results[0], time_first(results[1]),
          time_first(results[2])};
}

}  // namespace

Translations recurrent_operators() {
  return {
      {"GRU", recurrent<Cell::Kind::gru>},
      {"LSTM", recurrent<Cell::Kind::lstm>},
      {"RNN", recurrent<Cell::Kind::simple>},
  };
}

}  // namespace bitmill::onnx
