// The commands that write a .bml file.
#include <unistd.h>
#include <cstdio>
#include "cli/commands.h"
#include "cli/print.h"
#include "cli/samples.h"
#include "core/check.h"

namespace bitmill::cli {
namespace {

constexpr std::size_t kLayersShown = 10;

/// A bar on a terminal, and elsewhere a line as each task ends.
void show_progress(std::string_view task, Index done, Index total) {
  constexpr Index kWidth = 30;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  if (!is_terminal && done != total) return;
  const std::string bar(total == 0 ? 0 : kWidth * done / total, '#');
  fmt::print(stderr, "{}{:<26} [{:<{}}] {}{}{}", is_terminal ? "\r" : "", task, bar, kWidth, done,
             total == 0 ? "" : fmt::format("/{}", total), done == total ? "\n" : "");
}

Json to_json(const QuantizeReport& report) {
  Json json{{"samples", report.samples}, {"outputs", Json::array()}, {"layers", Json::array()}};
  for (const auto& [name, error] : report.outputs) {
    json["outputs"].push_back({{"name", name}, {"error", error}});
  }
  for (const auto& [name, error, is_quantized] : report.layers) {
    json["layers"].push_back({{"name", name}, {"error", error}, {"is_quantized", is_quantized}});
  }
  return json;
}

void print(const QuantizeReport& report) {
  fmt::print("{} of {} layers are int8, calibrated on {} samples\n\n  error  output\n",
             std::ranges::count(report.layers, true, &QuantizeReport::Layer::is_quantized),
             report.layers.size(), report.samples);
  for (const auto& [name, error] : report.outputs) {
    fmt::print("{:7.4f}  {}\n", error, printable(name));
  }
  fmt::print("\n  alone  kept as  worst layers\n");
  for (std::size_t i = 0; const auto& [name, error, is_quantized] : report.layers) {
    if (i++ < kLayersShown || !is_quantized) {
      fmt::print("{:7.4f}  {:<7}  {}\n", error, is_quantized ? "int8" : "float", printable(name));
    }
  }
}

}  // namespace

void quantize(const Arguments& arguments) {
  QuantizeOptions options = arguments.quantizing;
  options.threads = arguments.options.threads;
  options.progress = show_progress;
  const std::vector<TensorInfo> inputs = Model::read_inputs(arguments.model);
  const auto [model, report] = bitmill::quantize(
      arguments.model, read_samples(inputs, arguments.inputs, arguments.pixels), options);
  model.save(arguments.output);
  arguments.json ? print_json(to_json(report)) : print(report);
}

void compile(const Arguments& arguments) { Model::load(arguments.model).save(arguments.output); }

}  // namespace bitmill::cli
