
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/print.h"
#include "core/check.h"

namespace bitmill::cli {
namespace {

Json to_json(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json shape = tensor.shape ? Json::array() : Json();
    for (const Index extent : tensor.shape.value_or(Shape{})) {
      shape.push_back(extent == TensorInfo::kDynamic ? Json() : Json(extent));
    }
    list.push_back({{"name", tensor.name}, {"dtype", to_string(tensor.dtype)}, {"shape", shape}});
  }
  return list;
}

Index total_macs(const RunReport& report) {
  Index macs = 0;
  for (const StepReport& step : report.steps) macs += step.macs;
  return macs;
}

void print_as_json(const Model& model, const std::optional<RunReport>& report) {
  Json json = {{"inputs", to_json(model.inputs())},
               {"outputs", to_json(model.outputs())},
               {"operators", model.operator_counts()},
               {"complete", report && report->complete},
               {"steps", Json::array()},
               {"cost", nullptr}};
  if (report) {
    for (const StepReport& step : report->steps) json["steps"].push_back(cli::to_json(step));
    json["cost"] = {{"macs", total_macs(*report)},
                    {"weight_bytes", report->weight_bytes},
                    {"arena_bytes", report->arena_bytes}};
  }
  print_json(json);
}

/// "1.81 G", for a unit to follow.
std::string with_prefix(Index count) {
  auto value = static_cast<double>(count);
  for (const std::string_view prefix : {"", "k", "M", "G"}) {
    if (value < 999.5) return fmt::format("{:.3g} {}", value, prefix);
    value /= 1000;
  }
  return fmt::format("{:.1f} T", value);
}

void print_steps(const RunReport& report, const std::vector<TensorType>& types) {
  fmt::print("\nfor {}:\nstep  {}\n", fmt::join(types, ", "), kStepHeading);
  for (int i = 0; const StepReport& step : report.steps) {
    fmt::print("{:>4}  {}\n", i++, step_columns(step));
  }
  if (!report.complete) {
    fmt::print("      later steps have shapes that depend on the inputs' values\n");
  }
  fmt::print("\n{}MAC, {}B of weights, {}B between steps\n", with_prefix(total_macs(report)),
             with_prefix(report.weight_bytes), with_prefix(report.arena_bytes));
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.options);
  const auto types = input_types(model, arguments.shapes);
  const auto report = types ? std::optional(model.inspect(*types)) : std::nullopt;
  if (arguments.json) return print_as_json(model, report);

  for (const TensorInfo& input : model.inputs()) {
    fmt::print("input      {}  {}\n", printable(input.name), describe_type(input));
  }
  for (const TensorInfo& output : model.outputs()) {
    fmt::print("output     {}  {}\n", printable(output.name), describe_type(output));
  }
  std::vector<std::string> counts;
  for (const auto& [name, count] : model.operator_counts()) {
    counts.push_back(fmt::format("{} {}", count, name));
  }
  fmt::print("operators  {}\n", fmt::join(counts, ", "));
  if (report) {
    print_steps(*report, *types);
  } else {
    fmt::print(stderr, "The steps depend on the input shapes: give --shape to see them.\n");
  }
}

void ops(const Arguments& arguments) {
  if (arguments.json) return print_json(supported_operators());
  for (const auto& [format, names] : supported_operators()) {
    fmt::print("{} ({} operators)\n  {}\n", format, names.size(), fmt::join(names, "\n  "));
  }
}

}  // namespace bitmill::cli
