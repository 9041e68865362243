#include "cli/print.h"

#include "core/check.h"

namespace bitmill::cli {

std::string printable(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    safe += (code < ' ' && c != '\n') || code == 0x7F ? fmt::format("\\x{:02x}", code)
                                                      : std::string(1, c);
  }
  return safe;
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

std::string summary_of(const Cost& cost) {
  return cost.unbounded_because.empty()
             ? fmt::format("{} iops, {} cvm_ops", cost.iops, cost.cvm_ops)
             : "not finite: " + printable(cost.unbounded_because);
}

Json to_json(const StepReport& step) {
  const Shape& shape = step.output.shape;
  return {{"ops", step.ops},
          {"root", step.root},
          {"nodes", step.nodes},
          {"kernel", step.kernel},
          {"precision", step.precision},
          {"note", step.note},
          {"device", step.device},
          {"source", step.source},
          {"shape", std::vector(shape.begin(), shape.end())},
          {"macs", step.macs},
          {"weight_bytes", step.weight_bytes},
          {"stored_bytes", step.stored_bytes},
          {"inputs", step.inputs},
          {"apart_because", step.apart_because}};
}

std::string step_columns(const StepReport& step) {
  const std::string node = step.nodes.empty() ? "" : fmt::format("({})", printable(step.nodes[0]));
  return fmt::format("{:<13} {:<27} {}{}{}{}", step.kernel, step.output, fmt::join(step.ops, "+"),
                     step.ops.empty() ? "" : " ", node, step.note.empty() ? "" : "; " + step.note);
}

}  // namespace bitmill::cli
