#include "cli/timing.h"

#include <algorithm>

namespace bitmill::cli {

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size() - 1))];
}

RunReport median_profile(const Model& model, const NamedTensors& inputs, std::size_t runs) {
  const auto profile = [&] {
    model.reset_state();
    return model.profile(inputs);
  };
  RunReport report = profile();
  std::vector<std::vector<double>> seconds(report.steps.size());
  for (std::size_t run = 0; run < runs; ++run) {
    for (std::size_t i = 0; const StepReport& step : profile().steps) {
      seconds.at(i++).push_back(step.seconds);
    }
  }
  for (std::size_t i = 0; StepReport & step : report.steps) {
    step.seconds = quantile(seconds[i++], 0.5);
  }
  return report;
}

}  // namespace bitmill::cli
