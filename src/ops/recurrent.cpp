#include "ops/recurrent.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/product.h"

namespace bitmill {
namespace {

/// `x[index]`, or null if `x` is.
Value layer(Value x, Index index) {
  return x ? reshape(slice(x, 0, index, 1), x.shape().from(1)) : x;
}

/// The `Machine` of a cell that builds a graph.
struct Unroller {
  using Rows = Value;

  Value recurrence;
  Value bias;
  Value peepholes;

  template <class F>
  Value apply(auto... operands) const {
    return function_of<F>(operands...);
  }
  Value number(float x) const { return literal(recurrence, x); }
  Value gates(Value x, Index first, Index count) const {
    const Index hidden = recurrence.shape()[0];
    return slice(x, x.rank() - 1, first * hidden, count * hidden);
  }
  Value recur(Value h, Index first, Index count) const {
    const Value y = make(MatMul{}, {h, gates(recurrence, first, count)});
    return bias ? y + gates(bias, first, count) : y;
  }
  std::optional<Value> peephole(Index gate) const {
    return peepholes ? std::optional(gates(peepholes, gate, 1)) : std::nullopt;
  }
};

}  // namespace

std::vector<TensorType> Recurrence::infer(std::span<const Value> inputs) const {
  const TensorType& state = inputs[2].type();
  return {{state.dtype, inputs[0].shape().first(1) + state.shape}, state, state};
}

Values Recurrence::expand(Value x, Value recurrence, Value h, Value c, Value bias, Value peepholes,
                          Value lengths) const {
  const Index steps = x.shape()[0];
  const Index batch = x.shape()[1];
  Values outputs(steps * directions());
  Values last_h;
  Values last_c;
  for (Index d = 0; d < directions(); ++d) {
    Unroller machine{layer(recurrence, d), layer(bias, d), layer(peepholes, d)};
    const CellStep<Unroller> step{cell, d, machine};
    CellStep<Unroller>::State state{layer(h, d), layer(c, d)};
    for (Index i = 0; i < steps; ++i) {
      const Index t = time_of(d, i, steps);
      const auto old = std::exchange(
          state, step(reshape(slice(layer(x, t), 1, d, 1), {batch, x.shape().back()}), state));
      Value& output = outputs[t * directions() + d] = state.h;
      if (!lengths) continue;
      const Value live = less(t, reshape(lengths, {batch, 1}));
      output = where(live, state.h, 0);
      state = {where(live, state.h, old.h), where(live, state.c, old.c)};
    }
    last_h.push_back(state.h);
    last_c.push_back(state.c);
  }
  return {reshape(make(Concat{0}, outputs), Shape{steps} + h.shape()),
          reshape(make(Concat{0}, last_h), h.shape()), reshape(make(Concat{0}, last_c), h.shape())};
}

Values Recurrent::expand(Value x, Value weights, Value recurrence, Value biases, Value lengths,
                         Value h, Value c, Value peepholes) const {
  const Cell& cell = steps.cell;
  const Index directions = steps.directions();
  require(x.rank() == 3 && recurrence.rank() == 3 && x.shape()[0] > 0 && is_float(x.dtype()),
          "input {} and recurrence {} must be floats with three axes, and a step or more", x.type(),
          recurrence.shape());
  require(std::ssize(cell.activations) == directions * cell.activations_per_direction(),
          "expected {} activations, found {}", directions * cell.activations_per_direction(),
          cell.activations.size());
  const Index batch = x.shape()[1];
  const Index hidden = recurrence.shape()[2];
  const Index width = cell.gate_count() * hidden;
  const Shape state{directions, batch, hidden};
  const auto expect = [&](Value value, std::string_view what, const Shape& shape,
                          std::optional<DType> dtype = {}) {
    const TensorType type{dtype.value_or(x.dtype()), shape};
    if (value) require(value.type() == type, "{} must be {}, not {}", what, type, value.type());
  };
  if (lengths) lengths = convert(lengths, DType::i64);
  expect(weights, "the weights", {directions, width, x.shape()[2]});
  expect(recurrence, "the recurrence", {directions, width, hidden});
  expect(biases, "the biases", {directions, 2 * width});
  expect(lengths, "the lengths", {batch}, DType::i64);
  expect(h, "the first state", state);
  expect(c, "the first cell", state);
  expect(peepholes, "the peepholes", {directions, 3 * hidden});

  Value projected =
      make(MatMul{}, {x, transpose(reshape(weights, {directions * width, x.shape()[2]}), {1, 0})});
  Value recurrent_bias;  // A GRU's reset gate may scale it, so there it is kept apart.
  if (biases) {
    Value bias = slice(biases, 1, 0, width);
    recurrent_bias = slice(biases, 1, width, width);
    if (cell.kind != Cell::Kind::gru) bias = bias + std::exchange(recurrent_bias, {});
    projected = projected + reshape(bias, {directions * width});
  }
  const Value zeros = broadcast(literal(x, 0), state);
  return x.graph().add(steps, {reshape(projected, {x.shape()[0], batch, directions, width}),
                               transpose(recurrence, {0, 2, 1}), h ? h : zeros, c ? c : zeros,
                               recurrent_bias, peepholes, lengths});
}

}  // namespace bitmill
