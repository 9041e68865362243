
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/page.h"
#include "cli/print.h"
#include "cli/timing.h"
#include "core/check.h"
#include "core/file.h"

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

/// What depends on the input shapes.
struct Findings {
  RunReport report;
  Cost cost;
};

Json to_json(const Findings& findings) {
  const auto& [report, cost] = findings;
  const bool is_finite = cost.unbounded_because.empty();
  Json json{{"iops", is_finite ? Json(cost.iops) : Json()},
            {"cvm_ops", is_finite ? Json(cost.cvm_ops) : Json()},
            {"unbounded_because", cost.unbounded_because},
            {"macs", total_macs(report)},
            {"weight_bytes", report.weight_bytes},
            {"arena_bytes", report.arena_bytes},
            {"nodes", Json::array()}};
  for (const auto& [name, op, iops, cvm_ops] : cost.nodes) {
    json["nodes"].push_back({{"name", name}, {"op", op}, {"iops", iops}, {"cvm_ops", cvm_ops}});
  }
  return json;
}

void print_as_json(const Model& model, const std::optional<Findings>& findings) {
  const RunReport* report = findings ? &findings->report : nullptr;
  Json json = {{"inputs", to_json(model.inputs())},
               {"outputs", to_json(model.outputs())},
               {"operators", model.operator_counts()},
               {"complete", findings && report->complete},
               {"rules", findings ? Json(report->rules) : Json::object()},
               {"steps", Json::array()},
               {"cost", nullptr}};
  if (findings) {
    for (const StepReport& step : report->steps) json["steps"].push_back(cli::to_json(step));
    json["cost"] = to_json(*findings);
    json["compiled_programs"] = report->compiled_programs;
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

/// "Conv 53, Relu 49".
std::string listed(const std::map<std::string, int>& counts) {
  std::string text;
  for (const auto& [name, count] : counts) {
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", printable(name), count);
  }
  return text.empty() ? "none" : text;
}

void print_steps(const RunReport& report, bool with_source) {
  fmt::print(
      "\nstep  {:<6} {:<13} {:<9} {:<20} {:>8} {:>8}  operators, and below them the file's nodes\n",
      "device", "kernel", "precision", "shape", "stores", "weights");
  for (int i = 0; const StepReport& step : report.steps) {
    fmt::print("{:>4}  {:<6} {:<13} {:<9} {:<20} {:>7}B {:>7}B  {}\n", i++, step.device,
               step.kernel, step.precision, step.output.shape, with_prefix(step.stored_bytes),
               with_prefix(step.weight_bytes), fmt::join(step.ops, "+"));
    if (!step.note.empty()) fmt::print("        {}\n", step.note);
    if (!step.nodes.empty()) {
      fmt::print("        {}\n", printable(fmt::format("{}", fmt::join(step.nodes, ", "))));
    }
    if (with_source) fmt::print("{}\n", step.source);
  }
  if (!report.complete) {
    fmt::print("      later steps have shapes that depend on the inputs' values\n");
  }
  fmt::print("\nrules      {}\n", listed(report.rules));
  fmt::print("work       {}MAC, {}B of weights, {}B between steps\n",
             with_prefix(total_macs(report)), with_prefix(report.weight_bytes),
             with_prefix(report.arena_bytes));
}

void print_cost(Cost cost) {
  constexpr std::size_t kNodesShown = 10;
  fmt::print("cost       {}\n", summary_of(cost));
  if (!cost.unbounded_because.empty()) return;
  std::ranges::stable_sort(cost.nodes, std::greater(), &Cost::Node::iops);
  for (const auto& [name, op, iops, cvm_ops] :
       std::span(cost.nodes).first(std::min(cost.nodes.size(), kNodesShown))) {
    fmt::print(
        "{:>15.1f}%  {:>14}  {} ({})\n",
        100.0 * static_cast<double>(iops) / static_cast<double>(std::max<Index>(cost.iops, 1)),
        iops, printable(name), printable(op));
  }
}

/// Empty if the input shapes are open.
std::optional<Findings> examine(const Model& model, const Arguments& arguments) {
  std::map<std::string, Shape> shapes;
  if (!arguments.inputs.empty()) {
    const NamedTensors inputs = choose_inputs(model, arguments);
    for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
    return Findings{model.profile(inputs), model.cost(shapes)};
  }
  const auto types = input_types(model, arguments.shapes);
  if (!types) return std::nullopt;
  for (std::size_t i = 0; i < types->size(); ++i) {
    shapes[model.inputs()[i].name] = (*types)[i].shape;
  }
  return Findings{model.inspect(*types), model.cost(shapes)};
}

void write_page(const Model& model, const Arguments& arguments) {
  const NamedTensors inputs = choose_inputs(model, arguments);
  const double first = milliseconds([&] { model.run(inputs); });
  const RunReport report =
      median_profile(model, inputs, static_cast<std::size_t>(std::clamp(1000 / first, 1.0, 50.0)));
  const std::string page =
      page_of(std::filesystem::path(arguments.model).filename().string(), report);
  within(arguments.page, [&] { write_file(arguments.page, page); });
}

}  // namespace

void inspect(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.options);
  if (!arguments.page.empty()) return write_page(model, arguments);
  const std::optional<Findings> findings = examine(model, arguments);
  if (arguments.json) return print_as_json(model, findings);

  for (const TensorInfo& input : model.inputs()) {
    fmt::print("input      {}  {}\n", printable(input.name), describe_type(input));
  }
  for (const TensorInfo& output : model.outputs()) {
    fmt::print("output     {}  {}\n", printable(output.name), describe_type(output));
  }
  fmt::print("operators  {}\n", listed(model.operator_counts()));
  if (findings) {
    print_steps(findings->report, arguments.source);
    print_cost(findings->cost);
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

void devices(const Arguments& arguments) {
  Json list = Json::array();
  for (const auto& [name, model, is_gpu, bytes] : bitmill::devices()) {
    list.push_back({{"name", name}, {"model", model}, {"is_gpu", is_gpu}, {"memory_bytes", bytes}});
    if (arguments.json) continue;
    fmt::print("{:<10} {}  {}{}\n", name, is_gpu ? "GPU" : "CPU", printable(model),
               bytes > 0 ? fmt::format(", {}B", with_prefix(bytes)) : "");
  }
  if (arguments.json) print_json(list);
}

}  // namespace bitmill::cli
