#include "bitmill/model.h"

#include <algorithm>
#include <chrono>

#include "core/float_mode.h"
#include "cpu/backend.h"
#include "formats/formats.h"
#include "plan/executor.h"
#include "runtime/plan_cache.h"
#include "runtime/recollection.h"

namespace bitmill {
namespace {

constexpr int kMaxThreads = 1024;

void check(const Options& options) {
  require(options.threads >= 0 && options.threads <= kMaxThreads,
          "threads must be from 0 to {}, not {}", kMaxThreads, options.threads);
  require(options.max_plans > 0, "max_plans must be positive, not {}", options.max_plans);
  if (options.device != "cpu") {
    unsupported("device '{}' is not available; there is: cpu", options.device);
  }
  if (options.precision != "f32") {
    unsupported("precision '{}' is not available; there is: f32", options.precision);
  }
}

void check(const TensorInfo& expected, const TensorType& given) {
  const auto allows = [](Index declared, Index extent) {
    return declared == TensorInfo::kDynamic || declared == extent;
  };
  if (expected.dtype != given.dtype ||
      (expected.shape && !std::ranges::equal(*expected.shape, given.shape, allows))) {
    fail("input '{}' must be {}, not {}", expected.name, describe_type(expected), given);
  }
  given.bytes();  // Throws if it is too large.
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::vector<Tensor> pick(const std::vector<Tensor>& tensors,
                         const std::vector<std::size_t>& places) {
  std::vector<Tensor> picked;
  picked.reserve(places.size());
  for (const std::size_t place : places) picked.push_back(tensors[place]);
  return picked;
}

/// `seconds` has one entry for each step, or none.
void append_steps(const Plan& plan, const std::vector<double>& seconds, RunReport& report) {
  for (const Step& step : plan.steps) {
    StepReport& entry = report.steps.emplace_back(StepReport{
        {step.ops.begin(), step.ops.end()}, {}, step.kernel, "cpu", step.output, step.macs});
    if (!seconds.empty()) entry.seconds = seconds[&step - plan.steps.data()];
    for (const OriginPtr& origin : step.origins) {
      if (origin && std::ranges::count(entry.nodes, origin->name) == 0) {
        entry.nodes.push_back(origin->name);
      }
    }
  }
  report.arena_bytes = std::max(report.arena_bytes, plan.arena_bytes);
  for (const auto& constant : plan.constants) report.weight_bytes += constant->type().bytes();
}

/// Runs `action` in our floating-point mode, and names the model's file in any error.
decltype(auto) for_model(const std::string& path, auto&& action) {
  const FloatMode float_mode;
  try {
    return within(path, action);
  } catch (const std::bad_alloc&) {
    throw Error(Error::Kind::system, "out of memory").within(path);
  }
}

}  // namespace

class Model::Impl {
 public:
  Impl(const std::filesystem::path& file, const Options& options)
      : path(file.string()),
        imported(import_model(file)),
        recollection(imported.memory),
        executor(options.threads > 0 ? options.threads : available_cpus()),
        source_(std::make_shared<Source>(std::move(imported.source))),
        plans_(
            options.optimize ? std::make_unique<cpu::CpuBackend>(cpu::select_kernels()) : nullptr,
            executor.threads(), options.max_plans) {
    compile_ahead();
  }

  std::vector<Tensor> run(const NamedTensors& named, RunReport* report) {
    return recollection.run(in_order(named), [&](std::vector<Tensor> inputs) {
      return run(source_, std::move(inputs), report);
    });
  }

  std::shared_ptr<const CompiledStage> compile(const std::vector<TensorType>& types) {
    require(types.size() == imported.inputs.size(), "the model has {} inputs, not {}",
            imported.inputs.size(), types.size());
    std::vector<Tensor> inputs;
    for (const TensorType& type : types) {
      check(imported.inputs[inputs.size()], type);
      inputs.emplace_back(type, nullptr);
    }
    return plans_.find(source_, recollection.for_first_run(inputs));
  }

  const std::string path;
  ImportedModel imported;
  Recollection recollection;
  Executor executor;

 private:
  std::vector<Tensor> run(SourcePtr source, std::vector<Tensor> values, RunReport* report) {
    for (;;) {
      const std::shared_ptr<const CompiledStage> stage = plans_.find(source, values);
      std::vector<double> seconds;
      std::vector<Tensor> results =
          executor.run(stage->plan, values, report == nullptr ? nullptr : &seconds);
      if (report != nullptr) append_steps(stage->plan, seconds, *report);
      if (!stage->sequel) return results;

      values.insert(values.end(), results.begin(), results.end());
      for (const Sequel::Call& call : stage->sequel->calls) {
        results = run(call, pick(values, call.arguments), report);
        values.insert(values.end(), results.begin(), results.end());
      }
      values = pick(values, stage->sequel->arguments);
      source = stage->sequel->rest;
    }
  }

  /// A call is reported as one step, whatever runs inside it.
  std::vector<Tensor> run(const Sequel::Call& call, const std::vector<Tensor>& inputs,
                          RunReport* report) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<Tensor> results = within(describe(call.origin), [&] {
      return call.op.run(inputs, [this](const SourcePtr& body, std::vector<Tensor> values) {
        return run(body, std::move(values), nullptr);
      });
    });
    if (report != nullptr) {
      report->steps.push_back({{std::string(call.op.label())},
                               {call.origin->name},
                               "call",
                               "cpu",
                               results[0].type(),
                               0,
                               seconds_since(start)});
    }
    return results;
  }

  /// With fixed shapes, all the work and every error that can come before the first run come now.
  /// If only a batch and a sequence length are open, a plan for ones at least packs the weights,
  /// whose layout does not depend on those two.
  void compile_ahead() {
    std::vector<TensorType> types;
    for (const TensorInfo& input : imported.inputs) {
      if (!input.shape || input.shape->from(std::min<Index>(input.shape->size(), 2))
                              .contains(TensorInfo::kDynamic)) {
        return;
      }
      Shape& shape = types.emplace_back(TensorType{input.dtype, *input.shape}).shape;
      std::ranges::replace(shape, TensorInfo::kDynamic, 1);
    }
    const bool is_static = std::ranges::all_of(imported.inputs, &TensorInfo::is_static);
    try {
      const std::shared_ptr<const CompiledStage> stage = compile(types);
      const bool is_final = is_static && !stage->sequel && !recollection.has_variables();
      for (std::size_t i = 0; is_final && i < imported.outputs.size(); ++i) {
        imported.outputs[i].shape = stage->plan.outputs[i].shape;  // Files often leave it out.
      }
    } catch (const Error&) {
      if (is_static) throw;
    }
  }

  std::string input_list() const {
    std::string list;
    for (const TensorInfo& input : imported.inputs) {
      list += fmt::format("{}'{}' {}", list.empty() ? "" : ", ", input.name, describe_type(input));
    }
    return list.empty() ? "none" : list;
  }

  std::vector<Tensor> in_order(const NamedTensors& named) const {
    for (const auto& entry : named) {
      if (std::ranges::count(imported.inputs, entry.first, &TensorInfo::name) == 0) {
        fail("there is no input '{}'; the inputs are: {}", entry.first, input_list());
      }
    }
    std::vector<Tensor> inputs;
    inputs.reserve(named.size());
    for (const TensorInfo& input : imported.inputs) {
      const auto found = named.find(input.name);
      if (found == named.end()) {
        fail("input '{}' is missing; the inputs are: {}", input.name, input_list());
      }
      check(input, found->second.type());
      inputs.push_back(found->second);
    }
    return inputs;
  }

  SourcePtr source_;
  PlanCache plans_;
};

Model Model::load(const std::filesystem::path& path, const Options& options) {
  check(options);
  return for_model(path.string(), [&] { return Model(std::make_shared<Impl>(path, options)); });
}

const std::vector<TensorInfo>& Model::inputs() const { return impl_->imported.inputs; }

const std::vector<TensorInfo>& Model::outputs() const { return impl_->imported.outputs; }

int Model::threads() const { return impl_->executor.threads(); }

const std::map<std::string, int>& Model::operator_counts() const {
  return impl_->imported.operator_counts;
}

std::vector<Tensor> Model::run(const NamedTensors& inputs) const {
  return for_model(impl_->path, [&] { return impl_->run(inputs, nullptr); });
}

void Model::reset_state() const { impl_->recollection.reset(); }

RunReport Model::profile(const NamedTensors& inputs) const {
  RunReport report;
  for_model(impl_->path, [&] { impl_->run(inputs, &report); });
  return report;
}

RunReport Model::inspect(const std::vector<TensorType>& inputs) const {
  const auto stage = for_model(impl_->path, [&] { return impl_->compile(inputs); });
  RunReport report{.complete = !stage->sequel};
  append_steps(stage->plan, {}, report);
  return report;
}

std::map<std::string, std::vector<std::string>> supported_operators() {
  std::map<std::string, std::vector<std::string>> names;
  for (const Format& format : formats()) names[format.name] = format.operators();
  return names;
}

std::string instruction_set() { return std::string(cpu::select_kernels().isa); }

double measure_peak_macs() {
  const cpu::Kernels& kernels = cpu::select_kernels();
  double best = 0;
  for (int attempt = 0; attempt < 10; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    const auto macs = static_cast<double>(kernels.exercise(500'000));
    best = std::max(best, macs / seconds_since(start));
  }
  return best;
}

std::string version() { return BITMILL_VERSION; }

}  // namespace bitmill
