// The places where a model can be quantized, and the graph with some of them done.
#pragma once

#include <span>
#include <string>
#include <vector>
#include "graph/stage.h"

namespace bitmill {

/// The constant side of a layer.
class Filters {
 public:
  explicit Filters(Value weights, Index groups, Index filter_axes);

  Index count() const { return count_; }
  /// Of the layer's input.
  Index channels() const { return channels_; }
  const Shape& shape() const { return weights_.shape(); }
  /// The shape in which one number for each filter broadcasts over the weights.
  Shape per_filter() const;

  /// Calls `visit(filter, channel, weight)` for the weights in their order.
  void for_each(auto&& visit) const {
    const Tensor tensor = load();
    const float* weight = tensor.data<float>();
    if (filter_axes_ == 0) {
      for (Index channel = 0; channel < channels_; ++channel) {
        for (Index filter = 0; filter < count_; ++filter) visit(filter, channel, *weight++);
      }
      return;
    }
    const Index group_channels = channels_ / groups_;
    const Index taps = tensor.size() / count_ / group_channels;
    for (Index filter = 0; filter < count_; ++filter) {
      const Index first = filter / (count_ / groups_) * group_channels;
      for (Index channel = first; channel < first + group_channels; ++channel) {
        for (Index tap = 0; tap < taps; ++tap) visit(filter, channel, *weight++);
      }
    }
  }

 private:
  Tensor load() const;

  Value weights_;
  Index groups_;
  Index filter_axes_;  ///< The first axes, which number the filters; or 0 if the last axis does.
  Index count_;
  Index channels_;
};

/// The layers that read one tensor, or else a lookup in a table of embeddings.
struct Site {
  struct Layer {
    Node* node;
    Filters filters;
  };

  Value input;  ///< With channels last. Null for a lookup.
  std::vector<Layer> layers;
  /// The additions that read a convolution's input as a residual. They get its codes too.
  std::vector<Node*> residuals;

  std::string name() const;
};

std::vector<Site> find_sites(const Graph& graph);

/// How one site is quantized.
struct Scheme {
  struct Layer {
    ConstantPtr codes;
    ConstantPtr scales;
    ConstantPtr correction;  ///< It is added to the result. It may be null.
  };

  ConstantPtr to_steps;  ///< A factor for the input, or for each of its channels.
  float scale = 1;
  std::uint8_t zero = 0;
  std::vector<Layer> layers;
};

/// A copy of `source` in which the sites that have a scheme are quantized.
Source with_schemes(const Source& source, std::span<const Site> sites,
                    std::span<const Scheme* const> schemes);

/// A copy whose outputs are the inputs of the sites, as float32.
Source with_probes(const Source& source, std::span<const Site> sites);

}  // namespace bitmill
