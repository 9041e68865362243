#include "quantize/quantizer.h"
#include <algorithm>
#include <cmath>
#include <numeric>
#include "core/arithmetic.h"
#include "graph/convert.h"
#include "quantize/calibrator.h"
#include "quantize/exact.h"

namespace bitmill {
namespace {

/// One sample in so many is held back from calibration, to judge the result on. Ranges fit the
/// samples that they come from, so those would flatter it.
constexpr Index kHeldBackOneIn = 4;
constexpr Index kMostToJudge = 64;
/// The error of a single site is measured on fewer.
constexpr Index kMostToRank = 4;
constexpr double kDefaultBudget = 0.1;

/// How far one output is from the original's, over some samples.
class Distance {
 public:
  void add(const Tensor& original, const Tensor& given) {
    const Tensor wanted = convert(original, DType::f64);
    const Tensor got = convert(given, DType::f64);
    const bool is_real = is_float(original.dtype());
    const bool has_same_shape = given.shape() == original.shape();
    for (Index i = 0; i < wanted.size(); ++i) {
      const double a = wanted.data<double>()[i];
      const double b = has_same_shape ? got.data<double>()[i] : 0;
      if (!std::isfinite(a)) continue;
      size_ += is_real ? a * a : 1;
      error_ += is_real ? (a - b) * (a - b) : static_cast<double>(!has_same_shape || a != b);
    }
    is_real_ = is_real;
  }

  double value() const {
    if (error_ == 0) return 0;
    const double share = std::isnan(error_) ? HUGE_VAL : error_ / size_;
    return is_real_ ? std::sqrt(share) : share;
  }

 private:
  double size_ = 0;
  double error_ = 0;
  bool is_real_ = true;
};

/// A copy without the names of its tensors, which would be computed too.
SourcePtr runnable(Source source) {
  source.graph->taps.clear();
  return std::make_shared<Source>(std::move(source));
}

class Quantizer {
 public:
  Quantizer(const Source& source, const std::vector<TensorInfo>& outputs, const Spool& samples,
            const Runner& run, const QuantizeOptions& options)
      : source_(source),
        outputs_(outputs),
        samples_(samples),
        run_(run),
        options_(options),
        sites_(find_sites(*source.graph)),
        holds_back_(samples.size() >= kHeldBackOneIn),
        judged_(holds_back_ ? std::min(samples.size() / kHeldBackOneIn, kMostToJudge)
                            : samples.size()) {
    require(!sites_.empty(),
            "it has no convolution or matrix product with float weights to quantize");
  }

  std::pair<Source, QuantizeReport> to_int8() {
    const Ranking ranking = study();
    std::vector<std::size_t> order(ranking.size());
    std::ranges::transform(ranking, order.begin(), &Ranking::value_type::second);
    const auto [left_out, errors] = fit_budget(order);
    return {with_schemes(source_, sites_, choose(std::span(order).subspan(left_out))),
            summary(errors, ranking, left_out)};
  }

  /// The source must be prepared.
  std::pair<Source, QuantizeReport> to_exact() {
    const Ranking ranking = study();
    Extremes extremes(source_);
    for (Index sample = 0; sample < samples_.size();
         report("measuring every tensor", ++sample, samples_.size())) {
      extremes.add(run_on(extremes.probe(), sample));
    }
    const auto exact =
        std::make_shared<Source>(bitmill::to_exact(source_, sites_, schemes_, extremes));
    const std::vector<double> errors = errors_of(exact, judged_, "judging");
    const auto worst = std::ranges::max_element(errors);
    require(*worst <= options_.budget.value_or(HUGE_VAL),
            "the budget of {} cannot be met: output '{}' has an error of {:.3g}",
            options_.budget.value_or(0), outputs_[worst - errors.begin()].name, *worst);
    return {with_schemes(*exact, {}, {}), summary(errors, ranking, 0)};
  }

 private:
  /// The sites that have a scheme, each with the error that it alone makes. The worst comes first.
  using Ranking = std::vector<std::pair<double, std::size_t>>;

  Ranking study() {
    const SourcePtr original = runnable(with_schemes(source_, sites_, choose({})));
    for (Index i = 0; i < judged_; ++i) {
      originals_.add(run_on(original, judged_sample(i)));
      report("running the original", i + 1, judged_);
    }
    calibrate();
    return rank();
  }

  QuantizeReport summary(const std::vector<double>& errors, const Ranking& ranking,
                         std::size_t left_out) const {
    QuantizeReport result{.samples = samples_.size()};
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      result.outputs.push_back({outputs_[i].name, errors[i]});
    }
    for (const auto& [error, site] : ranking) {
      result.layers.push_back({sites_[site].name(), error, result.layers.size() >= left_out});
    }
    return result;
  }

  void report(std::string_view task, Index done, Index total) const {
    if (options_.progress) options_.progress(task, done, total);
  }

  Index judged_sample(Index number) const { return (number + 1) * samples_.size() / judged_ - 1; }

  std::vector<Tensor> run_on(const SourcePtr& graph, Index sample) const {
    return within(fmt::format("sample {}", sample), [&] { return run_(graph, samples_[sample]); });
  }

  std::vector<const Scheme*> choose(std::span<const std::size_t> chosen) const {
    std::vector<const Scheme*> schemes(sites_.size());
    for (const std::size_t site : chosen) schemes[site] = &*schemes_[site];
    return schemes;
  }

  /// A site whose numbers are not all finite gets no scheme.
  void calibrate() {
    std::vector<Calibrator> calibrators;
    for (const Site& site : sites_) calibrators.emplace_back(site, options_);
    const SourcePtr probed = runnable(with_probes(source_, sites_));
    const auto pass = [&](std::string_view task, void (Calibrator::*take)(const Tensor&)) {
      for (Index sample = 0, held = 0; sample < samples_.size();
           report(task, ++sample, samples_.size())) {
        if (holds_back_ && sample == judged_sample(held)) {
          ++held;
          continue;
        }
        const std::vector<Tensor> inputs = run_on(probed, sample);
        for (std::size_t i = 0, next = 0; i < sites_.size(); ++i) {
          if (sites_[i].input) (calibrators[i].*take)(inputs[next++]);
        }
      }
    };
    pass("measuring ranges", &Calibrator::measure);
    std::vector<bool> is_finite;
    for (Calibrator& calibrator : calibrators) {
      is_finite.push_back(calibrator.choose_smoothing());
      report("smoothing", std::ssize(is_finite), std::ssize(sites_));
    }
    if (options_.method == "mse") pass("counting values", &Calibrator::count);
    for (const Calibrator& calibrator : calibrators) {
      schemes_.push_back(is_finite[schemes_.size()] ? std::optional(calibrator.scheme())
                                                    : std::nullopt);
      report("rounding weights", std::ssize(schemes_), std::ssize(sites_));
    }
  }

  /// Of each output, with these sites quantized, on `count` of the judged samples.
  std::vector<double> errors_with(std::span<const std::size_t> chosen, Index count,
                                  std::string_view task = {}) const {
    return errors_of(runnable(with_schemes(source_, sites_, choose(chosen))), count, task);
  }

  std::vector<double> errors_of(const SourcePtr& graph, Index count, std::string_view task) const {
    std::vector<Distance> distances(outputs_.size());
    for (Index i = 0; i < count; ++i) {
      const Index number = i * judged_ / count;
      const std::vector<Tensor> wanted = originals_[number];
      const std::vector<Tensor> got = run_on(graph, judged_sample(number));
      for (std::size_t k = 0; k < distances.size(); ++k) distances[k].add(wanted[k], got[k]);
      if (!task.empty()) report(task, i + 1, count);
    }
    std::vector<double> errors(distances.size());
    std::ranges::transform(distances, errors.begin(), &Distance::value);
    return errors;
  }

  Ranking rank() const {
    Ranking ranking;
    for (std::size_t site = 0; site < sites_.size(); ++site) {
      if (schemes_[site]) {
        ranking.emplace_back(
            std::ranges::max(errors_with({&site, 1}, std::min(judged_, kMostToRank))), site);
      }
      report("trying each layer", static_cast<Index>(site) + 1, std::ssize(sites_));
    }
    require(!ranking.empty(), "no layer has finite inputs and weights");
    std::ranges::sort(ranking, std::greater());
    return ranking;
  }

  /// How many of the worst sites must stay in float, and the errors that the rest make.
  std::pair<std::size_t, std::vector<double>> fit_budget(std::span<const std::size_t> order) const {
    const double budget = options_.budget.value_or(kDefaultBudget);
    std::optional<std::vector<double>> met;
    std::vector<double> errors;
    std::size_t low = 0;  // Fewer are too few.
    std::size_t high = order.size();
    for (std::size_t trial = 0; low < high; trial = (low + high) / 2) {
      errors = errors_with(order.subspan(trial), judged_,
                           fmt::format("judging with {} in float", trial));
      if (std::ranges::max(errors) <= budget) {
        high = trial;
        met = errors;
      } else {
        low = trial + 1;
      }
    }
    const auto worst = std::ranges::max_element(errors);
    require(met.has_value(),
            "the budget of {} cannot be met: with only the mildest layer quantized, output '{}' "
            "has an error of {:.3g}",
            budget, outputs_[worst - errors.begin()].name, *worst);
    return {high, *met};
  }

  const Source& source_;
  const std::vector<TensorInfo>& outputs_;
  const Spool& samples_;
  const Runner& run_;
  const QuantizeOptions& options_;
  std::vector<Site> sites_;
  std::vector<std::optional<Scheme>> schemes_;
  bool holds_back_;
  Index judged_;
  Spool originals_;  ///< The outputs for the judged samples.
};

}  // namespace

void check(const QuantizeOptions& options) {
  if (options.to != "int8" && options.to != "exact") {
    unsupported("cannot quantize to '{}'; there are: int8, exact", options.to);
  }
  require(options.method == "mse" || options.method == "minmax",
          "the method is '{}'; it must be mse or minmax", options.method);
  require(options.budget.value_or(0) >= 0, "the budget must not be {}", options.budget.value_or(0));
}

std::pair<Source, QuantizeReport> quantize_graph(const Source& source,
                                                 const std::vector<TensorInfo>& outputs,
                                                 const Spool& samples, const Runner& run,
                                                 const QuantizeOptions& options) {
  if (options.to == "int8") return Quantizer(source, outputs, samples, run, options).to_int8();
  return Quantizer(prepare_for_exact(source, samples[0]), outputs, samples, run, options)
      .to_exact();
}

}  // namespace bitmill
