#include "ops/recurrent.h"

#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/product.h"

namespace bitmill {
namespace {

using Cell = Recurrent::Cell;

/// `x[index]`, or null if `x` is.
Value layer(Value x, Index index) {
  return x ? reshape(slice(x, 0, index, 1), x.shape().from(1)) : x;
}

Value times_transposed(Value x, Value matrix) {
  return make(MatMul{}, {x, transpose(matrix, {1, 0})});
}

struct State {
  Value h;
  Value c;
};

/// One direction of a layer.
struct Pass {
  const Recurrent& op;
  std::span<const Recurrent::Activation> activations;
  Value recurrence;
  Value recurrent_bias;  ///< Null unless it must be kept apart from the weights' bias.
  Value peepholes;

  Index hidden() const { return recurrence.shape()[1]; }
  Value gates(Value x, Index first, Index count = 1) const {
    return slice(x, x.rank() - 1, first * hidden(), count * hidden());
  }

  Value activate(std::size_t which, Value x) const {
    if (op.clip && which < 2) x = clamp(x, -*op.clip, *op.clip);
    if (activations[which] == Recurrent::Activation::relu) return maximum(x, 0);
    return activations[which] == Recurrent::Activation::tanh ? hyperbolic_tangent(x) : sigmoid(x);
  }

  /// `x` is the input's share of the gates.
  State step(Value x, const State& state) const {
    if (op.cell == Cell::gru) return {gru(x, state.h), {}};
    const Value sums = x + times_transposed(state.h, recurrence);
    if (op.cell == Cell::simple) return {activate(0, sums), {}};
    const auto gate = [&](Index i, Value c) {
      return activate(0, peepholes ? gates(sums, i) + gates(peepholes, i) * c : gates(sums, i));
    };
    const Value c = gate(2, state.c) * state.c + gate(0, state.c) * activate(1, gates(sums, 3));
    return {gate(1, c) * activate(2, c), c};
  }

  Value gru(Value x, Value h) const {
    const auto recurrent = [&](Value state, Index first, Index count) {
      const Value y =
          times_transposed(state, slice(recurrence, 0, first * hidden(), count * hidden()));
      return recurrent_bias ? y + gates(recurrent_bias, first, count) : y;
    };
    const Value from_h = recurrent(h, 0, op.reset_after_product ? 3 : 2);
    const Value update = activate(0, gates(x, 0) + gates(from_h, 0));
    const Value reset = activate(0, gates(x, 1) + gates(from_h, 1));
    const Value past =
        op.reset_after_product ? reset * gates(from_h, 2) : recurrent(reset * h, 2, 1);
    return (1 - update) * activate(1, gates(x, 2) + past) + update * h;
  }
};

}  // namespace

Values Recurrent::expand(Value x, Value weights, Value recurrence, Value biases, Value lengths,
                         Value h, Value c, Value peepholes) const {
  const Index directions = this->directions();
  const Index per_direction = activations_per_direction();
  require(x.rank() == 3 && recurrence.rank() == 3 && x.shape()[0] > 0,
          "input {} and recurrence {} must have three axes, and a step or more", x.shape(),
          recurrence.shape());
  require(std::ssize(activations) == directions * per_direction,
          "expected {} activations, found {}", directions * per_direction, activations.size());
  const Index steps = x.shape()[0];
  const Index batch = x.shape()[1];
  const Index hidden = recurrence.shape()[2];
  const Index width = (cell == Cell::simple ? 1 : per_direction + 1) * hidden;
  const Shape state_shape{directions, batch, hidden};
  const auto expect = [](Value value, std::string_view what, const Shape& shape) {
    if (value) require(value.shape() == shape, "{} must be {}, not {}", what, shape, value.shape());
  };
  expect(weights, "the weights", {directions, width, x.shape()[2]});
  expect(recurrence, "the recurrence", {directions, width, hidden});
  expect(biases, "the biases", {directions, 2 * width});
  expect(lengths, "the lengths", {batch});
  expect(h, "the first state", state_shape);
  expect(c, "the first cell", state_shape);
  expect(peepholes, "the peepholes", {directions, 3 * hidden});

  const Value zeros = broadcast(literal(x, 0), state_shape);
  Values outputs(steps * directions);
  Values last_h;
  Values last_c;
  for (Index d = 0; d < directions; ++d) {
    Pass pass{*this,
              std::span(activations).subspan(d * per_direction, per_direction),
              layer(recurrence, d),
              {},
              layer(peepholes, d)};
    Value projected = times_transposed(x, layer(weights, d));
    if (biases) {
      const Value both = reshape(layer(biases, d), {2, width});
      if (cell == Cell::gru) pass.recurrent_bias = layer(both, 1);
      projected =
          projected + (cell == Cell::gru ? layer(both, 0) : layer(both, 0) + layer(both, 1));
    }

    State state{layer(h ? h : zeros, d), layer(c ? c : zeros, d)};
    for (Index i = 0; i < steps; ++i) {
      const Index t = d == 1 || direction == Direction::reverse ? steps - 1 - i : i;
      const State next = pass.step(layer(projected, t), state);
      Value& output = outputs[t * directions + d] = next.h;
      const State old = std::exchange(state, next);
      if (!lengths) continue;
      const Value live = less(t, reshape(lengths, {batch, 1}));
      output = where(live, next.h, 0);
      state = {where(live, next.h, old.h), next.c ? where(live, next.c, old.c) : Value()};
    }
    last_h.push_back(state.h);
    last_c.push_back(state.c);
  }

  Values results{reshape(make(Concat{0}, outputs), Shape{steps} + state_shape),
                 reshape(make(Concat{0}, last_h), state_shape)};
  if (cell == Cell::lstm) results.push_back(reshape(make(Concat{0}, last_c), state_shape));
  return results;
}

}  // namespace bitmill
