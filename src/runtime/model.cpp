#include "bitmill/model.h"

#include <algorithm>
#include <chrono>

#include "core/float_mode.h"
#include "cpu/kernels.h"
#include "formats/formats.h"
#include "plan/executor.h"
#include "runtime/plan_cache.h"
#include "runtime/probes.h"
#include "runtime/recollection.h"
#include "runtime/reporting.h"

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
  if (options.precision != "f32" && options.precision != "f16") {
    unsupported("precision '{}' is not available; there are: f32, f16", options.precision);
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

/// What a run records besides its outputs, where these are not null.
struct Records {
  RunReport* report = nullptr;
  Trace* trace = nullptr;
};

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
        source(std::make_shared<Source>(std::move(imported.source))),
        probes(*source, imported.outputs),
        plans_(options, executor.threads()) {
    compile_ahead();
  }

  std::vector<Tensor> run(const SourcePtr& graph, const NamedTensors& named,
                          const Records& records = {}) {
    return recollection.run(in_order(named), [&](std::vector<Tensor> inputs) {
      return run_stages(graph, std::move(inputs), records);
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
    return plans_.find(source, recollection.for_first_run(inputs));
  }

  const std::string path;
  ImportedModel imported;
  Recollection recollection;
  Executor executor;
  const std::shared_ptr<Source> source;
  Probes probes;

 private:
  std::vector<Tensor> run_stages(SourcePtr graph, std::vector<Tensor> values,
                                 const Records& records) {
    for (;;) {
      const std::shared_ptr<const CompiledStage> stage = plans_.find(graph, values);
      std::vector<Tensor> results = run_stage(*stage, values, records);
      if (!stage->sequel) return results;
      values.insert(values.end(), results.begin(), results.end());
      for (const Sequel::Call& call : stage->sequel->calls) {
        results = run_call(call, pick(values, call.arguments), records.report);
        values.insert(values.end(), results.begin(), results.end());
      }
      values = pick(values, stage->sequel->arguments);
      graph = stage->sequel->rest;
    }
  }

  std::vector<Tensor> run_stage(const CompiledStage& stage, const std::vector<Tensor>& inputs,
                                const Records& records) {
    std::vector<double> seconds;
    std::vector<Tensor> results =
        executor.run(stage.plan, inputs, records.report == nullptr ? nullptr : &seconds);
    if (records.report != nullptr) append_stage(stage, seconds, *records.report);
    const std::size_t count = results.size() - stage.taps.size();
    for (std::size_t i = 0; i < stage.taps.size(); ++i)
      records.trace->emplace_back(stage.taps[i], results[count + i]);
    results.resize(count);
    return results;
  }

  std::vector<Tensor> run_call(const Sequel::Call& call, const std::vector<Tensor>& inputs,
                               RunReport* report) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<Tensor> results = within(describe(call.origin), [&] {
      return call.op.run(inputs, [this](const SourcePtr& body, std::vector<Tensor> values) {
        return run_stages(body, std::move(values), {});
      });
    });
    if (report != nullptr) append_call(call, results[0].type(), seconds_since(start), *report);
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
  return for_model(impl_->path, [&] { return impl_->run(impl_->source, inputs); });
}

std::vector<Tensor> Model::run(const NamedTensors& inputs,
                               const std::vector<std::string>& names) const {
  return for_model(impl_->path, [&] { return impl_->run(impl_->probes.giving(names), inputs); });
}

Trace Model::trace(const NamedTensors& inputs) const {
  Trace trace;
  for_model(impl_->path, [&] { impl_->run(impl_->probes.tapping(), inputs, {.trace = &trace}); });
  return trace;
}

std::vector<std::string> Model::tensor_names() const { return impl_->probes.names(); }

void Model::reset_state() const { impl_->recollection.reset(); }

RunReport Model::profile(const NamedTensors& inputs) const {
  RunReport report;
  for_model(impl_->path, [&] { impl_->run(impl_->source, inputs, {&report}); });
  return report;
}

RunReport Model::inspect(const std::vector<TensorType>& inputs) const {
  const auto stage = for_model(impl_->path, [&] { return impl_->compile(inputs); });
  RunReport report{.complete = !stage->sequel};
  append_stage(*stage, {}, report);
  return report;
}

std::map<std::string, std::vector<std::string>> supported_operators() {
  std::map<std::string, std::vector<std::string>> names;
  for (const Format& format : formats()) names[format.name] = format.operators();
  return names;
}

std::vector<std::string> rule_names() { return all_rule_names(); }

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
