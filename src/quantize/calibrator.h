#pragma once

#include <vector>
#include "bitmill/quantize.h"
#include "quantize/sites.h"

namespace bitmill {

/// Learns a site's scheme from two passes over its input. It keeps sums, and no samples.
///
/// Rounding an input of channel c by e adds e^2 times the sum of that channel's squared weights to
/// the squared error of the results. Smoothing and the range are both chosen to make that least.
class Calibrator {
 public:
  Calibrator(const Site& site, const QuantizeOptions& options);

  void measure(const Tensor& input);
  /// After the first pass. Returns false if the input or the weights are not all finite.
  bool choose_smoothing();
  void count(const Tensor& input);
  Scheme scheme() const;

 private:
  struct Channel {
    float low = 0;
    float high = 0;
    float size = 0;  ///< The largest in every other sample.
    double sum = 0;
    double squares = 0;
    float largest_weight = 0;
    double squared_weights = 0;
  };
  struct Range {
    double low = 0;
    double high = 0;

    double step() const { return (high - low) / 255; }
  };

  std::vector<float> smoothing(int quarters, Index quiet_percent) const;
  Range range_with(const std::vector<float>& divisors) const;
  double noise_with(const std::vector<float>& divisors) const;
  double error_within(const Range& range) const;
  Range best_range() const;
  Scheme::Layer round_weights(const Filters& filters, float input_scale) const;

  const Site* site_;
  const QuantizeOptions* options_;
  std::vector<Channel> channels_;
  Index samples_ = 0;
  double rows_ = 0;
  std::vector<float> divisors_;  ///< Each channel is divided by one, and its weights multiplied.
  Range range_;                  ///< Of the divided input.
  std::vector<double>
      histogram_;  ///< Over that range, by what an error costs. Zeros have no error.
};

}  // namespace bitmill
