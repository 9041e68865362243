// One step of a recurrent layer, written once for graph values and for a kernel's rows of floats.
#pragma once

#include <optional>
#include <vector>
#include "graph/attributes.h"
#include "ops/functions.h"

namespace bitmill {

/// The G gates are in ONNX's order: update, reset, new for a GRU; input, output, forget, new for an
/// LSTM.
struct Cell {
  enum class Kind { simple, gru, lstm };

  /// outer * f(slope * x + shift), where alpha is the second operand of an f that has one.
  struct Activation {
    enum class Function {
      identity,
      sigmoid,
      tanh,
      leaky_relu,
      unit_clamp,
      elu,
      softplus,
      softsign
    };
    Function function = Function::tanh;
    float alpha = 0;
    float slope = 1;
    float shift = 0;
    float outer = 1;
    BITMILL_ATTRIBUTES(function, alpha, slope, shift, outer);
  };

  Kind kind = Kind::simple;
  std::vector<Activation> activations;  ///< For each direction in turn.
  std::optional<float> clip;            ///< A bound on what goes into the gates' activations.
  std::optional<float> cell_clip;       ///< A bound on an LSTM's c.
  bool reset_after_product = false;     ///< Of a GRU.
  bool forgets_what_enters = false;     ///< An LSTM's forget gate is one less its input gate.
  BITMILL_ATTRIBUTES(kind, activations, clip, cell_clip, reset_after_product, forgets_what_enters);

  Index activations_per_direction() const { return static_cast<Index>(kind) + 1; }
  Index gate_count() const { return kind == Kind::simple ? 1 : activations_per_direction() + 1; }
};

/// `Machine` does the arithmetic on its type `Rows`, for which + - * are defined. It has:
///   apply<F>(rows...)                    an elementwise function
///   number(x)                            x in every element
///   gates(rows, first, count)            some of the gates that lie side by side
///   recur(h, first, count)               h times the recurrence, for some gates, with their bias
///   peephole(gate)                       its weights, as an optional
template <class Machine>
struct CellStep {
  using Rows = typename Machine::Rows;
  struct State {
    Rows h;
    Rows c;
  };

  const Cell& cell;
  Index direction;
  Machine& m;

  /// `x` is the input's share of the gates.
  State operator()(const Rows& x, const State& state) const {
    if (cell.kind == Cell::Kind::gru) return {gru(x, state.h), state.c};
    const Rows sums = x + m.recur(state.h, 0, cell.gate_count());
    return cell.kind == Cell::Kind::lstm ? lstm(sums, state.c) : State{activate(0, sums), state.c};
  }

  State lstm(const Rows& sums, const Rows& old) const {
    const auto gate = [&](Index i, const Rows& c) {
      const std::optional<Rows> peephole = m.peephole(i);
      return activate(0, peephole ? m.gates(sums, i, 1) + *peephole * c : m.gates(sums, i, 1));
    };
    const Rows enters = gate(0, old);
    const Rows stays = cell.forgets_what_enters ? m.number(1) - enters : gate(2, old);
    const Rows c = bounded(stays * old + enters * activate(1, m.gates(sums, 3, 1)), cell.cell_clip);
    return {gate(1, c) * activate(2, c), c};
  }

  Rows gru(const Rows& x, const Rows& h) const {
    const Rows both = activate(0, m.gates(x, 0, 2) + m.recur(h, 0, 2));
    const Rows update = m.gates(both, 0, 1);
    const Rows reset = m.gates(both, 1, 1);
    const Rows past =
        cell.reset_after_product ? reset * m.recur(h, 2, 1) : m.recur(reset * h, 2, 1);
    return (m.number(1) - update) * activate(1, m.gates(x, 2, 1) + past) + update * h;
  }

  Rows bounded(const Rows& x, std::optional<float> bound) const {
    return bound ? m.template apply<fn::Clamp>(x, m.number(-*bound), m.number(*bound)) : x;
  }

  Rows activate(Index which, Rows x) const {
    const Cell::Activation& f =
        cell.activations[direction * cell.activations_per_direction() + which];
    if (which < 2) x = bounded(x, cell.clip);
    if (f.slope != 1 || f.shift != 0) x = x * m.number(f.slope) + m.number(f.shift);
    return f.outer == 1 ? call(f, x) : call(f, x) * m.number(f.outer);
  }

  Rows call(const Cell::Activation& f, const Rows& x) const {
    using enum Cell::Activation::Function;
    switch (f.function) {
      case sigmoid:
        return m.template apply<fn::Sigmoid>(x);
      case tanh:
        return m.template apply<fn::Tanh>(x);
      case leaky_relu:
        return m.template apply<fn::PRelu>(x, m.number(f.alpha));
      case unit_clamp:
        return m.template apply<fn::Clamp>(x, m.number(0), m.number(1));
      case elu:
        return m.template apply<fn::Elu>(x, m.number(f.alpha));
      case softplus:
        return m.template apply<fn::SoftPlus>(x);
      case softsign:
        return m.template apply<fn::Divide>(x, m.number(1) + m.template apply<fn::Abs>(x));
      case identity:
        break;
    }
    return x;
  }
};

}  // namespace bitmill
