#include <sys/resource.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/print.h"
#include "cli/timing.h"
#include "core/check.h"

namespace bitmill::cli {
namespace {

double peak_resident_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

double share_of_peak(const StepReport& step, double peak_macs) {
  return step.seconds > 0 ? static_cast<double>(step.macs) / step.seconds / peak_macs : 0;
}

void print_profile(const std::vector<StepReport>& steps, double peak_macs) {
  StepReport total;
  std::map<std::string, StepReport> by_kernel;
  for (const StepReport& step : steps) {
    for (StepReport* sum : {&total, &by_kernel[step.kernel]}) {
      sum->seconds += step.seconds;
      sum->macs += step.macs;
    }
  }
  const auto times = [&](const StepReport& step) {
    return fmt::format(
        "{:>9.4f} {:>5.1f}% {:>7}", step.seconds * 1e3, 100 * step.seconds / total.seconds,
        step.macs > 0 ? fmt::format("{:.0f}%", 100 * share_of_peak(step, peak_macs)) : "");
  };
  fmt::print("\nstep        ms  share of peak  {}\n", kStepHeading);
  for (int i = 0; const StepReport& step : steps) {
    fmt::print("{:>4} {}  {}\n", i++, times(step), step_columns(step));
  }
  fmt::print("\n");
  for (const auto& [kernel, sum] : by_kernel) fmt::print("     {}  all {}\n", times(sum), kernel);
  fmt::print("     {}  in all; the peak is {:.0f} GMAC/s\n", times(total), peak_macs / 1e9);
}

}  // namespace

void bench(const Arguments& arguments) {
  std::optional<Model> model;
  const double load =
      milliseconds([&] { model = Model::load(arguments.model, arguments.options); });
  const NamedTensors inputs = choose_inputs(*model, arguments);
  const auto run_once = [&] { model->run(inputs); };
  const double first = milliseconds(run_once);

  std::vector<double> times;
  for (double spent = 0; arguments.runs > 0 ? std::ssize(times) < arguments.runs
                                            : spent < 1000 || times.size() < 5;) {
    spent += std::max(times.emplace_back(milliseconds(run_once)), 0.01);
  }
  const double memory = peak_resident_megabytes();
  std::vector<StepReport> steps;
  if (arguments.profile) {
    steps = median_profile(*model, inputs, std::min<std::size_t>(times.size(), 1000)).steps;
  }
  const double peak_macs = arguments.profile ? measure_peak_macs() * model->threads() : 0;

  if (arguments.json) {
    Json json = {{"device", arguments.options.device},
                 {"isa", instruction_set()},
                 {"threads", model->threads()},
                 {"load_ms", load},
                 {"first_run_ms", first},
                 {"runs", times.size()},
                 {"median_ms", quantile(times, 0.5)},
                 {"min_ms", quantile(times, 0)},
                 {"p90_ms", quantile(times, 0.9)},
                 {"peak_memory_mb", memory}};
    for (const StepReport& step : steps) {
      Json& entry = json["steps"].emplace_back(to_json(step));
      entry["ms"] = step.seconds * 1e3;
      entry["share_of_peak"] = share_of_peak(step, peak_macs);
    }
    return print_json(json);
  }
  for (const auto& [name, input] : inputs) {
    fmt::print("input        {}  {}\n", printable(name), input.type());
  }
  fmt::print("kernels      {}\n",
             arguments.options.device != "cpu"
                 ? printable(arguments.options.device)
                 : fmt::format("{}, {} thread{}", instruction_set(), model->threads(),
                               model->threads() == 1 ? "" : "s"));
  fmt::print("load         {:.1f} ms\nfirst run    {:.3f} ms\n", load, first);
  fmt::print("latency      {:.3f} ms median of {} runs (min {:.3f}, p90 {:.3f})\n",
             quantile(times, 0.5), times.size(), quantile(times, 0), quantile(times, 0.9));
  fmt::print("peak memory  {:.1f} MB\n", memory);
  if (!steps.empty()) print_profile(steps, peak_macs);
}

}  // namespace bitmill::cli
