#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/commands.h"
#include "cli/digest.h"
#include "cli/inputs.h"
#include "cli/meta.h"
#include "cli/npy.h"
#include "cli/print.h"
#include "core/check.h"
#include "core/layout.h"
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

void print_boxes(std::span<const double> rows, std::span<const std::string> labels) {
  fmt::print("  class      score      left       top     width    height\n");
  for (; !rows.empty(); rows = rows.subspan(6)) {
    const auto label = static_cast<std::size_t>(rows[4]);
    fmt::print("  {:>5}  {:>9.4f}{:>10.1f}{:>10.1f}{:>10.1f}{:>10.1f}{}\n", label, rows[5], rows[0],
               rows[1], rows[2], rows[3],
               label < labels.size() ? "  " + printable(labels[label]) : "");
  }
}

void print_outputs(const Trace& outputs, const Arguments& arguments,
                   const std::vector<std::string>& labels, bool are_boxes) {
  const auto fits_labels = [&](const Tensor& output) {
    return class_count(output) == std::ssize(labels);
  };
  require(arguments.labels.empty() || are_boxes ||
              std::ranges::any_of(outputs, fits_labels, &Trace::value_type::second),
          "{}: it has {} labels, but no output has that many classes", arguments.labels,
          labels.size());

  for (const auto& [name, output] : outputs) {
    const Tensor values = convert(output, DType::f64);
    print_summary(name, output.type(), values.values<double>());
    if (are_boxes) {
      print_boxes(values.values<double>(), labels);
      continue;
    }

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

/// Each sample of a batch gives a result of its own, since they differ in their number of boxes.
Trace post_process(const Meta& meta, const Trace& outputs) {
  require(outputs.size() == 1 && outputs[0].second.rank() > 0,
          "its meta.yaml is for a model with one output");
  const auto& [name, batch] = outputs[0];
  const Index count = batch.shape()[0];
  Trace results;
  for (Index i = 0; i < count; ++i) {
    results.emplace_back(
        count == 1 ? name : fmt::format("{}.{}", name, i),
        meta.process_result(copy_view(batch, Layout::dense(batch.shape()).sliced(0, i, 1, 1))));
  }
  return results;
}

std::optional<Meta> find_meta(const Arguments& arguments) {
  if (!arguments.meta.empty()) return Meta(arguments.meta);
  return arguments.finds_meta ? Meta::beside(arguments.model) : std::nullopt;
}

}  // namespace

void run(const Arguments& arguments) {
  const std::optional<Meta> meta = find_meta(arguments);
  std::vector<std::string> labels = meta ? meta->classes() : std::vector<std::string>();
  if (!arguments.labels.empty()) labels = read_labels(arguments.labels);
  PixelOptions pixels = arguments.pixels;
  if (meta && pixels.mean.empty() && pixels.scale.empty() && !pixels.bgr) {
    pixels.recipe = [&](const Tensor& picture) { return meta->process_picture(picture); };
  }
  const bool post_processes =
      meta && meta->processes_results() && !arguments.dump && arguments.tensors.empty();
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
    const NamedTensors inputs = read_inputs(model.inputs(), files, pixels);
    Trace outputs = compute(model, inputs, arguments);
    if (post_processes) outputs = post_process(*meta, outputs);
    if (runs.size() > 1) fmt::print("{}:\n", printable(files[0]));
    arguments.digest
        ? print_digest(model, inputs, outputs)
        : print_outputs(outputs, arguments, labels, post_processes && meta->finds_boxes());
    if (arguments.output.empty()) continue;
    within(arguments.output, [&] {
      write_npz(arguments.output, {outputs.begin(), outputs.end()});
    });
  }
}

}  // namespace bitmill::cli
