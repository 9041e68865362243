#pragma once

#include <chrono>

#include "bitmill/model.h"

namespace bitmill::cli {

double milliseconds(auto&& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double quantile(std::vector<double> values, double share);

/// The report of one run, in which each step has its median time over `runs` more. Each starts from
/// a fresh state, so that all have the same steps.
RunReport median_profile(const Model& model, const NamedTensors& inputs, std::size_t runs);

}  // namespace bitmill::cli
