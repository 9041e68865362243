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

void print_outputs(const Model& model, const std::vector<Tensor>& outputs,
                   const Arguments& arguments, const std::vector<std::string>& labels) {
  const auto fits_labels = [&](const Tensor& output) {
    return class_count(output) == std::ssize(labels);
  };
  require(labels.empty() || std::ranges::any_of(outputs, fits_labels),
          "{}: it has {} labels, but no output has that many classes", arguments.labels,
          labels.size());

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor values = convert(outputs[i], DType::f64);
    print_summary(model.outputs()[i].name, outputs[i].type(), values.values<double>());

    const Index classes = class_count(outputs[i]);
    const bool labelled = fits_labels(outputs[i]);
    const bool lone_row =
        outputs.size() == 1 && classes == values.size() && is_float(outputs[i].dtype());
    if (classes == 0 || !(labelled || lone_row || arguments.top > 0)) continue;
    for (Index first = 0; first < values.size(); first += classes) {
      if (classes < values.size()) fmt::print(" row {}\n", first / classes);
      print_top(values.values<double>().subspan(first, classes),
                arguments.top > 0 ? arguments.top : kDefaultTop,
                labelled ? labels : std::span<const std::string>());
    }
  }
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
    const std::vector<Tensor> outputs = model.run(read_inputs(model, files, arguments.pixels));
    if (runs.size() > 1) fmt::print("{}:\n", printable(files[0]));
    print_outputs(model, outputs, arguments, labels);
    if (arguments.output.empty()) continue;
    NamedTensors named;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      named.emplace(model.outputs()[i].name, outputs[i]);
    }
    within(arguments.output, [&] { write_npz(arguments.output, named); });
  }
}

}  // namespace bitmill::cli
