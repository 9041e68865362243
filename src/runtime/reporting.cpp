#include "runtime/reporting.h"
#include <unordered_map>

namespace bitmill {
namespace {

void append_steps(const Plan& plan, const std::vector<double>& seconds, RunReport& report) {
  std::vector<int> writer_of(plan.buffers.size(), -1);
  for (const Step& step : plan.steps) {
    StepReport entry{.ops = {step.ops.begin(), step.ops.end()},
                     .root = std::string(step.root),
                     .kernel = step.kernel,
                     .device = std::string(step.device),
                     .source = step.source,
                     .precision = step.precision,
                     .note = step.note,
                     .output = step.output,
                     .apart_because = std::string(step.apart_because),
                     .macs = step.macs};
    if (!seconds.empty()) entry.seconds = seconds[&step - plan.steps.data()];
    for (const int buffer : step.reads) {
      const Buffer& read = plan.buffers[buffer];
      if (read.home == Buffer::Home::constant) entry.weight_bytes += read.bytes;
      if (writer_of[buffer] >= 0) entry.inputs.push_back(writer_of[buffer]);
    }
    std::ranges::sort(entry.inputs);
    entry.inputs.erase(std::unique(entry.inputs.begin(), entry.inputs.end()), entry.inputs.end());
    for (const int buffer : step.writes) {
      if (plan.buffers[buffer].home != Buffer::Home::scratch) {
        entry.stored_bytes += plan.buffers[buffer].bytes;
      }
      writer_of[buffer] = static_cast<int>(report.steps.size());
    }
    report.steps.push_back(std::move(entry));
  }
}

/// For each entry, the step that does its work. A view belongs to the step whose result it shows.
/// A node that a rule has merged away belongs to the step of a reader; or failing that, of an
/// input.
std::vector<int> steps_of(const Outline& outline, const Plan& plan) {
  std::unordered_map<const Origin*, int> step_of;
  for (int i = 0; const Step& step : plan.steps) {
    for (const OriginPtr& origin : step.origins) {
      if (!step.ops.empty() || !step_of.contains(origin.get())) step_of[origin.get()] = i;
    }
    for (const OriginPtr& origin : step.viewers) step_of.try_emplace(origin.get(), i);
    ++i;
  }
  std::vector<int> steps;
  for (const Outline::Entry& entry : outline.entries) {
    steps.push_back(step_of.contains(entry.origin.get()) ? step_of[entry.origin.get()] : -1);
  }
  const std::vector<int> own = steps;
  for (std::size_t i = steps.size(); i-- > 0;) {
    for (const int input : outline.entries[i].inputs) {
      if (own[input] < 0 && steps[i] >= 0) steps[input] = steps[i];
    }
  }
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i] < 0 && !outline.entries[i].inputs.empty()) {
      steps[i] = steps[outline.entries[i].inputs[0]];
    }
  }
  return steps;
}

}  // namespace

void append_stage(const CompiledStage& stage, const std::vector<double>& seconds,
                  RunReport& report) {
  const auto first_step = static_cast<int>(report.steps.size());
  const auto first_node = static_cast<int>(report.nodes.size());
  const Plan& plan = stage.plan;
  append_steps(plan, seconds, report);
  const std::vector<int> steps = steps_of(stage.outline, plan);
  for (std::size_t i = 0; const Outline::Entry& entry : stage.outline.entries) {
    const int step = steps[i++];
    NodeReport& node =
        report.nodes.emplace_back(NodeReport{entry.origin->name, entry.origin->op, entry.output,
                                             entry.inputs, step < 0 ? -1 : first_step + step});
    for (int& input : node.inputs) input += first_node;
    if (step >= 0) report.steps[node.step].nodes.push_back(node.name);
  }
  for (int i = first_step; const Step& step : plan.steps) {  // One node may need several steps.
    std::vector<std::string>& names = report.steps[i++].nodes;
    for (const OriginPtr& origin : step.origins) {
      if (origin && std::ranges::find(names, origin->name) == names.end()) {
        names.push_back(origin->name);
      }
    }
  }
  for (const auto& [rule, count] : stage.fired) report.rules[std::string(rule)] += count;
  report.compiled_programs += plan.compiled_programs;
  report.arena_bytes = std::max(report.arena_bytes, plan.arena_bytes);
  for (const auto& constant : plan.constants) report.weight_bytes += constant->type().bytes();
}

void append_call(const Sequel::Call& call, const TensorType& output, double seconds,
                 RunReport& report) {
  const Origin origin = call.origin ? *call.origin : Origin{};
  report.nodes.push_back(
      {origin.name, origin.op, output, {}, static_cast<int>(report.steps.size())});
  report.steps.push_back({.ops = {std::string(call.op.label())},
                          .nodes = {origin.name},
                          .kernel = "call",
                          .device = "cpu",
                          .precision = precision_name(output.dtype),
                          .output = output,
                          .stored_bytes = output.bytes(),
                          .seconds = seconds});
}

}  // namespace bitmill
