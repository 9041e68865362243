// A transformer's operators over heads. Activations are [batch, heads, tokens, depth], or else
// [batch, tokens, heads * depth] with the number of heads given.
#pragma once

#include "graph/graph.h"

namespace bitmill {

/// Gives the result, and the keys and values with any past ones before them. Runs of query heads
/// share a key head. The optional mask is added if it is a number, and marks the keys to attend to
/// if it is a bool.
struct MultiHeadAttention {
  static constexpr std::string_view name = "MultiHeadAttention";
  static constexpr bool computes = true;
  Index query_heads = 0;
  Index key_heads = 0;
  float scale = 0;  ///< 0 means 1 / sqrt(depth).
  float cap = 0;    ///< If positive, a score s becomes cap * tanh(s / cap).
  bool causal = false;
  void attributes(auto&& visit) {
    visit("query_heads", query_heads);
    visit("key_heads", key_heads);
    visit("scale", scale);
    visit("cap", cap);
    visit("causal", causal);
  }

  int result_count() const { return 3; }
  Values expand(Value queries, Value keys, Value values, Value mask, Value past_keys,
                Value past_values) const;
};

/// Turns pairs of each head's first elements by angles, given as [batch, tokens, pairs].
struct Rotary {
  static constexpr std::string_view name = "Rotary";
  static constexpr bool computes = true;
  Index heads = 0;
  bool interleaved = false;  ///< A pair is two neighbours, rather than one from each half.
  void attributes(auto&& visit) {
    visit("heads", heads);
    visit("interleaved", interleaved);
  }

  Value expand(Value x, Value cosines, Value sines) const;
};

}  // namespace bitmill
