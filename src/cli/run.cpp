#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/npy.h"
#include "cli/print.h"
#include "core/check.h"
#include "graph/convert.h"

namespace bitmill::cli {
namespace {

constexpr int kDefaultTop = 5;

void print_summary(const std::string& name, const TensorType& type,
                   std::span<const double> values) {
  fmt::print("{}  {}", printable(name), type);
  if (!values.empty()) {
    const auto [least, most] = std::ranges::minmax(values);
    const double mean =
        std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
    fmt::print("  min {:.6g}  max {:.6g}  mean {:.6g}", least, most, mean);
  }
  fmt::print("\n");
}

void print_top(std::span<const double> scores, int top, std::span<const std::string> labels) {
  std::vector<std::size_t> classes(scores.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, std::greater(), [&](std::size_t i) {
    return std::isnan(scores[i]) ? -HUGE_VAL : scores[i];
  });
  classes.resize(std::min<std::size_t>(top, classes.size()));
  for (const std::size_t i : classes) {
    fmt::print("  {:>5}  {:>9.4f}{}\n", i, scores[i],
               labels.empty() ? "" : "  " + printable(labels[i]));
  }
}

/// How many classes an output shaped [classes], [batch, classes] or [batch, classes, 1, 1] has.
Index class_count(const Tensor& output) {
  if (output.rank() == 0 || output.size() == 0) return 0;
  const Index classes = output.rank() == 1 ? output.size() : output.size() / output.shape()[0];
  return classes > 1 && output.shape().contains(classes) ? classes : 0;
}

void print_outputs(const Trace& outputs, const Arguments& arguments,
                   const std::vector<std::string>& labels) {
  const auto fits_labels = [&](const Tensor& output) {
    return class_count(output) == std::ssize(labels);
  };
  require(labels.empty() || std::ranges::any_of(outputs, fits_labels, &Trace::value_type::second),
          "{}: it has {} labels, but no output has that many classes", arguments.labels,
          labels.size());

  for (const auto& [name, output] : outputs) {
    const Tensor values = convert(output, DType::f64);
    print_summary(name, output.type(), values.values<double>());

    const Index classes = class_count(output);
    const bool labelled = fits_labels(output);
    const bool lone_row =
        outputs.size() == 1 && classes == values.size() && is_float(output.dtype());
    if (classes == 0 || !(labelled || lone_row || arguments.top > 0)) continue;
    for (Index first = 0; first < values.size(); first += classes) {
      if (classes < values.size()) fmt::print(" row {}\n", first / classes);
      print_top(values.values<double>().subspan(first, classes),
                arguments.top > 0 ? arguments.top : kDefaultTop,
                labelled ? labels : std::span<const std::string>());
    }
  }
}

Trace compute(const Model& model, const NamedTensors& inputs, const Arguments& arguments) {
  if (arguments.dump) return model.trace(inputs);
  const std::vector<std::string>& names = arguments.tensors;
  Trace outputs;
  for (const Tensor& tensor : names.empty() ? model.run(inputs) : model.run(inputs, names)) {
    outputs.emplace_back(
        names.empty() ? model.outputs()[outputs.size()].name : names[outputs.size()], tensor);
  }
  return outputs;
}

}  // namespace

void run(const Arguments& arguments) {
  const std::vector<std::string> labels =
      arguments.labels.empty() ? std::vector<std::string>() : read_labels(arguments.labels);
  const Model model = Model::load(arguments.model, arguments.options);

  // Several files for a model with one input are several runs.
  std::vector<std::vector<std::string>> runs{arguments.inputs};
  if (model.inputs().size() == 1 && arguments.inputs.size() > 1) {
    if (!arguments.output.empty()) {
      throw UsageError("--output takes the results of one run, but there are several");
    }
    runs.clear();
    for (const std::string& file : arguments.inputs) runs.push_back({file});
  }

  for (const std::vector<std::string>& files : runs) {
    model.reset_state();
    const Trace outputs =
        compute(model, read_inputs(model.inputs(), files, arguments.pixels), arguments);
    if (runs.size() > 1) fmt::print("{}:\n", printable(files[0]));
    print_outputs(outputs, arguments, labels);
    if (arguments.output.empty()) continue;
    within(arguments.output, [&] {
      write_npz(arguments.output, {outputs.begin(), outputs.end()});
    });
  }
}

}  // namespace bitmill::cli
