// Recurrent layers. They unroll into products and elementwise operators, so they run on the same
// kernels as everything else, and a plan grows with the sequence's length.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "ops/elementwise.h"

namespace bitmill {

/// Takes x [T, B, I], weights [D, G * H, I], recurrence [D, G * H, H], and optionally biases
/// [D, 2 * G * H] (for the weights, then the recurrence), lengths [B], h [D, B, H], c [D, B, H] and
/// peepholes [D, 3 * H]. Gives y [T, D, B, H], the last h, and for an LSTM the last c.
///
/// The G gates are in ONNX's order: update, reset, new for a GRU; input, output, forget, new for an
/// LSTM.
struct Recurrent {
  enum class Cell { simple, gru, lstm };
  enum class Direction { forward, reverse, both };
  enum class Activation { sigmoid, tanh, relu };

  static constexpr std::string_view name = "Recurrent";
  static constexpr bool computes = true;
  Cell cell = Cell::simple;
  Direction direction = Direction::forward;
  std::vector<Activation> activations;  ///< For each direction: 1, 2 or 3, as the cell has.
  std::optional<float> clip;            ///< A bound on what goes into the gates' activations.
  bool reset_after_product = false;     ///< Of a GRU.
  void attributes(auto&& visit) {
    visit("cell", cell);
    visit("direction", direction);
    visit("activations", activations);
    visit("clip", clip);
    visit("reset_after_product", reset_after_product);
  }

  Index directions() const { return direction == Direction::both ? 2 : 1; }
  Index activations_per_direction() const { return static_cast<Index>(cell) + 1; }

  int result_count() const { return cell == Cell::lstm ? 3 : 2; }
  Values expand(Value x, Value weights, Value recurrence, Value biases, Value lengths, Value h,
                Value c, Value peepholes) const;
};

}  // namespace bitmill
