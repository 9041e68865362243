// Sees the codes behind a real tensor, however its file spells the way from one to the other.
#pragma once

#include <optional>
#include "graph/graph.h"

namespace bitmill {

/// Numbers that are spread over a tensor of the same rank. An axis of length one broadcasts. Along
/// any other, each number serves a run of neighbours.
struct Spread {
  Value numbers;
  Dims runs;

  explicit operator bool() const { return static_cast<bool>(numbers); }
  /// A scalar, or else null.
  Value as_uniform() const;
  /// A scalar, or a list with one number for each index of `axis`; or else null.
  Value along(Index axis) const;
};

/// (codes - zero) * scale. The last two may be absent.
struct QuantizedForm {
  Value codes;
  Spread zero;
  Spread scale;

  /// `numbers`, which come from `zero`, as int32; or null if they are not codes.
  Value as_whole_zero(Value numbers) const;
};

std::optional<QuantizedForm> quantized_form(Value value);

/// Whether a convolution or a product has codes on both sides.
bool has_integer_layers(const Graph& graph);

}  // namespace bitmill
