#pragma once

#include <unordered_map>

#include "graph/stage.h"

namespace bitmill {

/// The least and the largest finite number of each float tensor of a typed graph.
class Extremes {
 public:
  struct Span {
    double low = 0;
    double high = 0;

    double size() const { return std::max(-low, high); }
  };

  explicit Extremes(const Source& typed);

  /// Its results on each sample go to `add`.
  const SourcePtr& probe() const { return probe_; }
  void add(const std::vector<Tensor>& results);

  /// It includes zero.
  Span of(Value value) const;

 private:
  SourcePtr probe_;
  Values values_;
  std::unordered_map<int, Span> spans_;
};

}  // namespace bitmill
