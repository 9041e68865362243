#pragma once

#include <mutex>
#include "formats/formats.h"

namespace bitmill {

/// Copies of a model's graph that show more of its tensors. Each is made when it is first wanted.
class Probes {
 public:
  /// Takes the taps of the model's graph, which then has none.
  Probes(Source& source, const std::vector<TensorInfo>& outputs);

  std::vector<std::string> names() const;
  /// With these tensors in place of the declared outputs.
  SourcePtr giving(const std::vector<std::string>& names);
  /// With a tap on every named tensor.
  SourcePtr tapping();

 private:
  SourcePtr copy(const Values& outputs, const std::vector<Tap>& taps) const;

  const Source& source_;
  std::vector<Tap> taps_;
  std::size_t declared_outputs_;
  std::mutex mutex_;
  std::map<std::vector<std::string>, SourcePtr> giving_;
  SourcePtr tapping_;
};

}  // namespace bitmill
