// Softmax and the norms. Those that stay whole work along the last axis.
#pragma once

#include "graph/graph.h"

namespace bitmill {

struct Softmax {
  static constexpr std::string_view name = "Softmax";
  static constexpr bool computes = true;

  TensorType infer(Value x) const;
  Value expand(Value x) const;
};

/// Softmax, or its logarithm, along any axis.
struct SoftmaxAlong {
  static constexpr std::string_view name = "SoftmaxAlong";
  static constexpr bool computes = true;
  Index axis = -1;
  bool and_later_axes = false;  ///< All the axes from `axis` on count as one.
  bool log = false;
  BITMILL_ATTRIBUTES(axis, and_later_axes, log);

  Value expand(Value x) const;
};

/// Brings each row to zero mean (if `centre`) and unit mean square. Gain and bias are ordinary
/// operators after it, which fuse into its kernel.
struct Normalize {
  static constexpr std::string_view name = "Normalize";
  static constexpr bool computes = true;
  float epsilon = 1e-5F;
  bool centre = true;
  BITMILL_ATTRIBUTES(epsilon, centre);

  std::string_view label() const { return centre ? "LayerNorm" : "RmsNorm"; }
  TensorType infer(Value x) const;
  Value expand(Value x) const;
};

/// `Normalize` over all the axes from `axis` on.
struct NormalizeFrom {
  static constexpr std::string_view name = "NormalizeFrom";
  Index axis = -1;
  Normalize normalize;
  BITMILL_ATTRIBUTES(axis, normalize);

  Value expand(Value x) const;
};

/// Normalises each sample's groups of channels over all positions. Channels come last.
struct GroupNorm {
  static constexpr std::string_view name = "GroupNorm";
  static constexpr bool computes = true;
  Index groups = 0;  ///< 0 gives each channel its own: instance norm.
  float epsilon = 1e-5F;
  BITMILL_ATTRIBUTES(groups, epsilon);

  TensorType infer(Value x) const;

  Value expand(Value x) const;
};

/// x / (bias + alpha * m)^beta, where m is the mean square of `size` neighbours along `axes`.
struct LocalResponseNorm {
  static constexpr std::string_view name = "LocalResponseNorm";
  static constexpr int first_known_input = 1;
  static constexpr bool computes = true;
  Index size = 1;
  float alpha = 0;
  float beta = 0;
  float bias = 0;
  BITMILL_ATTRIBUTES(size, alpha, beta, bias);

  Value expand(Value x, Value axes) const;
};

}  // namespace bitmill
