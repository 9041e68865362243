#include "core/check.h"
#include <cmath>
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/print.h"
#include "core/layout.h"
#include "graph/convert.h"

namespace bitmill::cli {
namespace {

struct Difference {
  double share = 0;  ///< Of the expected tensor's largest finite value.
  std::string where;
};

/// Infinities and NaNs must be the same, and so must anything that is not a float.
Difference compare(const Tensor& found, const Tensor& expected) {
  const bool are_floats = is_float(found.dtype()) && is_float(expected.dtype());
  if (found.shape() != expected.shape() || (!are_floats && found.dtype() != expected.dtype())) {
    return {HUGE_VAL, fmt::format("it is {}, not {}", found.type(), expected.type())};
  }
  const Tensor a = convert(found, DType::f64);
  const Tensor b = convert(expected, DType::f64);
  double largest = 0;
  double widest = 0;
  Index worst = 0;
  for (Index i = 0, count = a.size(), width = size_of(found.dtype()); i < count; ++i) {
    const double x = a.data<double>()[i];
    const double y = b.data<double>()[i];
    if (std::isfinite(y)) largest = std::max(largest, std::abs(y));
    const bool same = are_floats ? x == y || (std::isnan(x) && std::isnan(y))
                                 : std::ranges::equal(found.bytes().subspan(i * width, width),
                                                      expected.bytes().subspan(i * width, width));
    const double gap = are_floats && !std::isnan(x - y) ? std::abs(x - y) : HUGE_VAL;
    if (!same && gap > widest) std::tie(widest, worst) = std::pair(gap, i);
  }
  if (widest == 0) return {};
  return {widest / largest,
          fmt::format("at {} it is {:.9g}, not {:.9g}; its largest value is {:.6g}",
                      index_at(worst, a.shape()), a.data<double>()[worst], b.data<double>()[worst],
                      largest)};
}

/// For each of one model's tensors, the name of its counterpart: its own, unless that is not an
/// input or an output of the other model but has the place of one.
std::string counterpart(const std::string& name, const std::vector<TensorInfo>& own,
                        const std::vector<TensorInfo>& others) {
  const auto place =
      static_cast<std::size_t>(std::ranges::find(own, name, &TensorInfo::name) - own.begin());
  return place < std::min(own.size(), others.size()) &&
                 std::ranges::count(others, name, &TensorInfo::name) == 0
             ? others[place].name
             : name;
}

}  // namespace

void check(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.options);
  const bool is_alone = arguments.other_model.empty();
  const Model reference = Model::load(
      is_alone ? arguments.model : arguments.other_model,
      {.threads = arguments.options.threads, .optimize = !is_alone && arguments.options.optimize});
  const NamedTensors inputs = choose_inputs(model, arguments);
  NamedTensors reference_inputs;
  for (const auto& [name, input] : inputs) {
    reference_inputs[counterpart(name, model.inputs(), reference.inputs())] = input;
  }

  const Trace whole = reference.trace(reference_inputs);
  const NamedTensors expected(whole.begin(), whole.end());
  int compared = 0;
  std::pair<double, std::string> worst;
  for (const auto& [name, tensor] : model.trace(inputs)) {
    const auto other = expected.find(counterpart(name, model.outputs(), reference.outputs()));
    if (other == expected.end()) continue;
    const Difference difference = compare(tensor, other->second);
    if (difference.share > arguments.tolerance) {
      fmt::print("{} tensors agree; the first that differs is '{}'\n{}\n", compared,
                 printable(name), difference.where);
      fail("{}: tensor '{}' differs from {}", arguments.model, name,
           is_alone ? "the unoptimised run's" : "that of " + arguments.other_model);
    }
    worst = std::max(worst, std::pair(difference.share, name));
    ++compared;
  }
  fmt::print("{} tensors agree", compared);
  if (worst.first > 0) {
    fmt::print("; '{}' differs most, by {:.1e} of its largest value", printable(worst.second),
               worst.first);
  }
  fmt::print("\n");
}

}  // namespace bitmill::cli
