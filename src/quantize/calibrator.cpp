#include "quantize/calibrator.h"
#include <algorithm>
#include <cmath>
#include <numeric>
#include "core/arithmetic.h"

namespace bitmill {
namespace {

constexpr Index kBins = 2048;
/// The rare large values are what later layers heed most, and new samples bring larger ones.
constexpr double kClipCost = 16;
/// With fewer, nothing shows how a channel's range varies.
constexpr Index kLeastSamplesToSmooth = 4;
constexpr double kLeastRowsToSmooth = 256;
/// A channel that has stayed quiet may not always.
constexpr float kMostSpread = 256;

/// x^(quarters / 4), by square roots, which round alike everywhere.
double power_in_quarters(double x, int quarters) {
  const double root = std::sqrt(std::sqrt(x));
  double power = 1;
  for (int i = 0; i < quarters; ++i) power *= root;
  return power;
}

/// The step of each filter's codes.
std::vector<float> steps_of(const Filters& filters, const std::vector<float>& factors) {
  std::vector<float> steps(filters.count(), 1e-25F);
  filters.for_each([&](Index filter, Index channel, float weight) {
    steps[filter] = std::max(steps[filter], std::abs(weight * factors[channel]));
  });
  for (float& step : steps) step /= 127;
  return steps;
}

}  // namespace

Calibrator::Calibrator(const Site& site, const QuantizeOptions& options)
    : site_(&site),
      options_(&options),
      channels_(site.layers[0].filters.channels()),
      divisors_(channels_.size(), 1) {}

void Calibrator::measure(const Tensor& input) {
  const float counts = ++samples_ % 2 == 0 ? 1 : 0;
  for (const float *x = input.data<float>(), *end = x + input.size(); x != end; ++rows_) {
    for (Channel& channel : channels_) {
      channel.low = std::min(channel.low, *x);
      channel.high = std::max(channel.high, *x);
      channel.size = std::max(channel.size, std::abs(*x) * counts);
      channel.sum += *x;
      channel.squares += static_cast<double>(*x) * *x;
      ++x;
    }
  }
}

/// largest input^a / largest weight^(1 - a), as in SmoothQuant (Xiao and others, 2022), where the
/// quietest channels all count as the loudest of them. It sees only half of the samples. So if it
/// fits them too closely, the others widen the range, and it is not chosen.
std::vector<float> Calibrator::smoothing(int quarters, Index quiet_percent) const {
  std::vector<float> sizes(channels_.size());
  std::ranges::transform(channels_, sizes.begin(), &Channel::size);
  std::ranges::sort(sizes);
  const float least_size =
      std::max(sizes.back() / kMostSpread, sizes[std::ssize(sizes) * quiet_percent / 100]);
  const float least_weight =
      std::ranges::max(channels_, {}, &Channel::largest_weight).largest_weight / kMostSpread;
  std::vector<float> divisors;
  for (const Channel& channel : channels_) {
    divisors.push_back(static_cast<float>(
        power_in_quarters(std::max(channel.size, least_size), quarters) /
        power_in_quarters(std::max(channel.largest_weight, least_weight), 4 - quarters)));
  }
  return divisors;
}

Calibrator::Range Calibrator::range_with(const std::vector<float>& divisors) const {
  Range range;
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    range = {std::min<double>(range.low, channels_[c].low / divisors[c]),
             std::max<double>(range.high, channels_[c].high / divisors[c])};
  }
  return range;
}

/// Twelve times the expected squared error of the results, from rounding both sides.
double Calibrator::noise_with(const std::vector<float>& divisors) const {
  const double step = range_with(divisors).step();
  double noise = 0;
  std::vector<double> powers;
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    noise += channels_[c].squared_weights * (step * divisors[c]) * (step * divisors[c]);
    powers.push_back(channels_[c].squares / rows_ / divisors[c] / divisors[c]);
  }
  for (const Site::Layer& layer : site_->layers) {
    const std::vector<float> steps = steps_of(layer.filters, divisors);
    layer.filters.for_each([&](Index filter, Index channel, float) {
      noise += powers[channel] * steps[filter] * steps[filter];
    });
  }
  return noise;
}

bool Calibrator::choose_smoothing() {
  for (const Site::Layer& layer : site_->layers) {
    layer.filters.for_each([&](Index, Index c, float weight) {
      channels_[c].largest_weight = std::max(channels_[c].largest_weight, std::abs(weight));
      channels_[c].squared_weights += static_cast<double>(weight) * weight;
    });
  }
  if (!std::ranges::all_of(channels_, [](const Channel& channel) {
        return channel.squares < 1e60 && channel.squared_weights < 1e60;
      })) {
    return false;
  }
  // A residual is added with one scale for all its channels.
  if (options_->smooth && site_->residuals.empty() && samples_ >= kLeastSamplesToSmooth &&
      rows_ >= kLeastRowsToSmooth) {
    double least = noise_with(divisors_);
    for (const auto& [quarters, quiet_percent] :
         {std::pair(1, 0), {2, 0}, {3, 0}, {2, 75}, {3, 75}, {4, 75}, {4, 97}}) {
      std::vector<float> divisors = smoothing(quarters, quiet_percent);
      if (const double noise = noise_with(divisors);
          noise < least &&
          std::ranges::all_of(divisors, [](float x) { return std::isnormal(x); })) {
        least = noise;
        divisors_ = std::move(divisors);
      }
    }
  }
  range_ = range_with(divisors_);
  return true;
}

void Calibrator::count(const Tensor& input) {
  if (range_.step() < 1e-30) return;
  histogram_.resize(kBins);
  const double to_bins = kBins / (range_.high - range_.low);
  std::vector<std::pair<double, double>> factors_and_costs;
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    factors_and_costs.emplace_back(to_bins / divisors_[c],
                                   channels_[c].squared_weights * divisors_[c] * divisors_[c]);
  }
  const double first = range_.low * to_bins;
  for (const float *x = input.data<float>(), *end = x + input.size(); x != end;) {
    for (const auto& [factor, cost] : factors_and_costs) {
      histogram_[std::clamp<Index>(narrow<std::int32_t>(*x * factor - first), 0, kBins - 1)] +=
          *x == 0 ? 0 : cost;
      ++x;
    }
  }
}

double Calibrator::error_within(const Range& range) const {
  double error = 0;
  for (Index bin = 0; bin < kBins; ++bin) {
    const double x =
        range_.low + (range_.high - range_.low) * (static_cast<double>(bin) + 0.5) / kBins;
    const double clipped = x - std::clamp(x, range.low, range.high);
    error += histogram_[bin] * (kClipCost * clipped * clipped + range.step() * range.step() / 12);
  }
  return error;
}

Calibrator::Range Calibrator::best_range() const {
  Range best = range_;
  if (histogram_.empty()) return best;
  double least = error_within(best);
  for (double Range::*end : {&Range::high, &Range::low, &Range::high}) {
    Range trial = best;
    for (int percent = 100; percent > 0; --percent) {
      trial.*end = range_.*end * percent / 100;
      if (const double error = error_within(trial); error < least) {
        least = error;
        best = trial;
      }
    }
  }
  return best;
}

Scheme::Layer Calibrator::round_weights(const Filters& filters, float input_scale) const {
  const std::vector<float> steps = steps_of(filters, divisors_);
  std::vector<double> means;
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    means.push_back(channels_[c].sum / std::max(rows_, 1.0) / divisors_[c]);
  }
  const Tensor codes({DType::i8, filters.shape()});
  std::vector<double> lost(
      filters.count());  // The mean error of each result, in steps of the weights.
  filters.for_each(
      [&, code = codes.data<std::int8_t>()](Index filter, Index channel, float weight) mutable {
        const float exact = weight * divisors_[channel] / steps[filter];
        *code = static_cast<std::int8_t>(std::rint(exact));
        lost[filter] += (exact - static_cast<float>(*code++)) * means[channel];
      });
  Scheme::Layer layer{Constant::of(codes), Constant::of(Tensor::of(filters.per_filter(), steps)),
                      nullptr};
  if (!options_->correct_bias || !site_->input) return layer;
  std::vector<float> correction;  // In whole steps of the sums, to which a kernel adds it for free.
  for (std::size_t f = 0; f < lost.size(); ++f) {
    correction.push_back(static_cast<float>(std::rint(lost[f] / input_scale)) *
                         (input_scale * steps[f]));
  }
  layer.correction = Constant::of(Tensor::of({filters.count()}, correction));
  return layer;
}

Scheme Calibrator::scheme() const {
  const Range range = best_range();
  Scheme scheme{.scale = range.step() < 1e-30 ? 1 : static_cast<float>(range.step())};
  scheme.zero = narrow<std::uint8_t>(std::rint(-range.low / scheme.scale));
  std::vector<float> to_steps;
  for (const float divisor : divisors_) to_steps.push_back(1 / (divisor * scheme.scale));
  const bool is_uniform = std::ranges::count(to_steps, to_steps[0]) == std::ssize(to_steps);
  scheme.to_steps = Constant::of(is_uniform ? Tensor::of<float>({}, {to_steps[0]})
                                            : Tensor::of({std::ssize(to_steps)}, to_steps));
  for (const Site::Layer& layer : site_->layers) {
    scheme.layers.push_back(round_weights(layer.filters, scheme.scale));
  }
  return scheme;
}

}  // namespace bitmill
