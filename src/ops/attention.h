// A transformer's operators over heads. Activations are [batch, heads, tokens, depth], or else
// [batch, tokens, heads * depth] with the number of heads given.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Gives the result, the keys and values with any past ones before them, and the scores. Runs of
/// query heads share a key head. The optional mask is added if it is a number, and marks the keys
/// to attend to if it is a bool. The optional `lengths` say how many of each sample's keys are
/// real.
struct MultiHeadAttention {
  /// How far the scores that it gives have got.
  enum class Scores { scaled, capped, masked, weights };

  static constexpr std::string_view name = "MultiHeadAttention";
  static constexpr bool computes = true;
  Index query_heads = 0;
  Index key_heads = 0;
  float scale = 0;    ///< 0 means 1 / sqrt(depth).
  float cap = 0;      ///< If positive, a score s becomes cap * tanh(s / cap).
  Index behind = -1;  ///< How many tokens back a query sees. Negative means all, here and next.
  Index ahead = -1;
  Scores scores = Scores::scaled;
  BITMILL_ATTRIBUTES(query_heads, key_heads, scale, cap, behind, ahead, scores);

  int result_count() const { return 4; }
  Values expand(Value queries, Value keys, Value values, Value mask, Value past_keys,
                Value past_values, Value lengths) const;
};

/// The same for any batch axes, which broadcast, and with the scale as an optional input.
struct DotProductAttention {
  static constexpr std::string_view name = "DotProductAttention";
  static constexpr bool computes = true;
  bool causal = false;
  BITMILL_ATTRIBUTES(causal);

  Value expand(Value queries, Value keys, Value values, Value mask, Value scale) const;
};

/// Each head keeps a matrix S [key depth, value depth]. For each token, S shrinks by e^decay, gains
/// k (v or else beta (v - k S))', and the result is q S * scale. Gives the result, the last S, and
/// every S. The last three inputs are optional.
struct LinearAttention {
  static constexpr std::string_view name = "LinearAttention";
  static constexpr bool computes = true;
  Index query_heads = 1;
  Index key_heads = 1;
  Index value_heads = 1;
  float scale = 0;  ///< 0 means 1 / sqrt(depth).
  BITMILL_ATTRIBUTES(query_heads, key_heads, value_heads, scale);

  int result_count() const { return 3; }
  Values expand(Value queries, Value keys, Value values, Value state, Value decay,
                Value beta) const;
};

/// Turns pairs of each head's first elements by angles, given as [batch, tokens, pairs].
struct Rotary {
  static constexpr std::string_view name = "Rotary";
  static constexpr bool computes = true;
  Index heads = 0;
  bool interleaved = false;  ///< A pair is two neighbours, rather than one from each half.
  BITMILL_ATTRIBUTES(heads, interleaved);

  Value expand(Value x, Value cosines, Value sines) const;
};

}  // namespace bitmill
