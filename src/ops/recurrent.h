// Recurrent layers.
#pragma once

#include <optional>
#include "graph/graph.h"
#include "ops/cell.h"

namespace bitmill {

/// The part of a layer that must go step by step. Takes the input's share of the gates
/// [T, B, D, G * H], the recurrence [D, H, G * H], and the first h and c [D, B, H]; and optionally
/// a bias for the recurrence [D, G * H], peepholes [D, 3 * H] and int64 lengths [B]. Gives y [T, D,
/// B, H], which is zero past a sample's length, and the last h and c.
struct Recurrence {
  enum class Direction { forward, reverse, both };

  static constexpr std::string_view name = "Recurrence";
  Cell cell;
  Direction direction = Direction::forward;
  BITMILL_ATTRIBUTES(cell, direction);

  Index directions() const { return direction == Direction::both ? 2 : 1; }
  /// Which of `steps` times direction `d` takes as its i-th.
  Index time_of(Index d, Index i, Index steps) const {
    return d == 1 || direction == Direction::reverse ? steps - 1 - i : i;
  }

  int result_count() const { return 3; }
  std::string_view label() const {
    return std::array{"RNN", "GRU", "LSTM"}[static_cast<int>(cell.kind)];
  }
  std::vector<TensorType> infer(std::span<const Value> inputs) const;
  Values expand(Value x, Value recurrence, Value h, Value c, Value bias, Value peepholes,
                Value lengths) const;
  Index macs(std::span<const Value> inputs, const Shape& y) const {
    return y.product() * inputs[0].shape().back();
  }
};

/// Takes x [T, B, I], weights [D, G * H, I], recurrence [D, G * H, H], and optionally biases
/// [D, 2 * G * H] (for the weights, then the recurrence), lengths [B], h [D, B, H], c [D, B, H] and
/// peepholes [D, 3 * H]. Gives what `Recurrence` does.
struct Recurrent {
  static constexpr std::string_view name = "Recurrent";
  static constexpr bool computes = true;
  Recurrence steps;
  BITMILL_ATTRIBUTES(steps);

  int result_count() const { return 3; }
  Values expand(Value x, Value weights, Value recurrence, Value biases, Value lengths, Value h,
                Value c, Value peepholes) const;
};

}  // namespace bitmill
