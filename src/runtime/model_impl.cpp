#include "runtime/model_impl.h"

#include <algorithm>

#include "runtime/reporting.h"

namespace bitmill {
namespace {

constexpr int kMaxThreads = 1024;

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

std::vector<Tensor> pick(const std::vector<Tensor>& tensors,
                         const std::vector<std::size_t>& places) {
  std::vector<Tensor> picked;
  picked.reserve(places.size());
  for (const std::size_t place : places) picked.push_back(tensors[place]);
  return picked;
}

/// Borrows one of each input's `count` samples. The inputs may have no elements yet.
NamedTensors sample_of(const NamedTensors& batches, Index number, Index count) {
  if (count == 1) return batches;
  NamedTensors sample;
  for (const auto& [name, batch] : batches) {
    sample.emplace(name, Tensor({batch.dtype(), batch.shape().with(0, 1)},
                                batch.raw() + number * (batch.type().bytes() / count)));
  }
  return sample;
}

}  // namespace

void check(const Options& options) {
  require(options.threads >= 0 && options.threads <= kMaxThreads,
          "threads must be from 0 to {}, not {}", kMaxThreads, options.threads);
  require(options.max_plans > 0, "max_plans must be positive, not {}", options.max_plans);
  require(options.max_cost.value_or(0) >= 0 && options.max_memory.value_or(0) >= 0,
          "max_cost and max_memory must not be negative");
  if (options.device != "cpu" && !options.device.starts_with("opencl")) {
    unsupported("device '{}' is not available; there are: cpu, opencl, opencl:N", options.device);
  }
  if (options.precision != "f32" && options.precision != "fast" && options.precision != "f16") {
    unsupported("precision '{}' is not available; there are: f32, fast, f16", options.precision);
  }
}

Model::Impl::Impl(std::string name, ImportedModel model, const Options& options)
    : path(std::move(name)),
      imported(std::move(model)),
      recollection(imported.memory),
      executor(options.threads > 0 ? options.threads : available_cpus()),
      source(std::make_shared<Source>(std::move(imported.source))),
      probes(*source, imported.outputs),
      gate_(imported, *source, options),
      plans_(options, executor.threads(), imported.is_exact) {
  compile_ahead();
}

std::vector<Tensor> Model::Impl::run(const SourcePtr& graph, const NamedTensors& named,
                                     const Records& records) {
  const Index count = records.trace == nullptr ? runs_for(named) : 1;
  const auto run_once = [&](const NamedTensors& sample) {
    return recollection.run(in_order(sample), [&](std::vector<Tensor> inputs) {
      gate_.admit(inputs, count);
      return run_stages(graph, std::move(inputs), records);
    });
  };
  if (count == 1) return run_once(named);
  std::vector<Tensor> outputs;
  for (Index i = 0; i < count; ++i) {
    for (std::size_t k = 0; const Tensor& result : run_once(sample_of(named, i, count))) {
      const Shape one = with_rank(result.shape(), 1);
      const TensorType all{result.dtype(), one.with(0, one[0] * count)};
      if (i == 0) outputs.emplace_back(all);
      require(outputs[k].type() == all,
              "the results of a batch differ in shape; run one sample at a time");
      std::ranges::copy(result.bytes(), outputs[k++].raw() + i * result.type().bytes());
    }
  }
  return outputs;
}

std::shared_ptr<const CompiledStage> Model::Impl::compile(const std::vector<TensorType>& types) {
  require(types.size() == imported.inputs.size(), "the model has {} inputs, not {}",
          imported.inputs.size(), types.size());
  std::vector<Tensor> inputs;
  for (const TensorType& type : types) {
    check(imported.inputs[inputs.size()], type);
    inputs.emplace_back(type, nullptr);
  }
  inputs = recollection.for_first_run(inputs);
  gate_.admit(inputs, 1);
  return plans_.find(source, inputs);
}

Index Model::Impl::runs_for(const NamedTensors& given) const {
  if (!imported.runs_by_sample || given.empty()) return 1;
  const auto first_extent = [](const Shape& shape) { return shape.empty() ? 0 : shape[0]; };
  const Index count = first_extent(given.begin()->second.shape());
  const bool is_batch =
      count > 1 &&
      std::ranges::all_of(
          given, [&](const auto& entry) { return first_extent(entry.second.shape()) == count; }) &&
      std::ranges::all_of(imported.inputs, [&](const TensorInfo& input) {
        return input.shape && first_extent(*input.shape) == 1;
      });
  return is_batch ? count : 1;
}

Cost Model::Impl::cost(const std::map<std::string, Shape>& shapes) const {
  NamedTensors named;
  for (const TensorInfo& input : imported.inputs) {
    std::optional<Shape> shape = shapes.contains(input.name) ? shapes.at(input.name) : input.shape;
    if (shape && !shape->empty() && (*shape)[0] == TensorInfo::kDynamic) (*shape)[0] = 1;
    require(shape && !shape->contains(TensorInfo::kDynamic),
            "its cost depends on the shape of input '{}', which is {}", input.name,
            describe_type(input));
    named.emplace(input.name, Tensor({input.dtype, *shape}, nullptr));
  }
  for (const auto& entry : shapes) named.emplace(entry.first, Tensor());  // To be refused.
  const Index count = runs_for(named);
  return gate_.price(recollection.for_first_run(in_order(sample_of(named, 0, count))), count).cost;
}

std::vector<Tensor> Model::Impl::run_stages(SourcePtr graph, std::vector<Tensor> values,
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

std::vector<Tensor> Model::Impl::run_stage(const CompiledStage& stage,
                                           const std::vector<Tensor>& inputs,
                                           const Records& records) {
  std::vector<double> seconds;
  std::vector<Tensor> results =
      executor.run(stage.plan, inputs, records.report == nullptr ? nullptr : &seconds);
  if (records.report != nullptr) append_stage(stage, seconds, *records.report);
  const std::size_t count = results.size() - stage.taps.size();
  for (std::size_t i = 0; i < stage.taps.size(); ++i) {
    records.trace->emplace_back(stage.taps[i], results[count + i]);
  }
  results.resize(count);
  return results;
}

std::vector<Tensor> Model::Impl::run_call(const Sequel::Call& call,
                                          const std::vector<Tensor>& inputs, RunReport* report) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Tensor> results = within(describe(call.origin), [&] {
    return call.op.run(inputs, [this](const SourcePtr& body, std::vector<Tensor> values) {
      return run_stages(body, std::move(values), {});
    });
  });
  if (report != nullptr) append_call(call, results[0].type(), seconds_since(start), *report);
  return results;
}

void Model::Impl::compile_ahead() {
  std::vector<TensorType> types;
  for (const TensorInfo& input : imported.inputs) {
    if (!input.shape ||
        input.shape->from(std::min<Index>(input.shape->size(), 2)).contains(TensorInfo::kDynamic)) {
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
  } catch (const Error& error) {
    if (is_static || error.kind() == Error::Kind::limit || error.kind() == Error::Kind::system) {
      throw;
    }
  }
}

std::string Model::Impl::input_list() const {
  std::string list;
  for (const TensorInfo& input : imported.inputs) {
    list += fmt::format("{}'{}' {}", list.empty() ? "" : ", ", input.name, describe_type(input));
  }
  return list.empty() ? "none" : list;
}

std::vector<Tensor> Model::Impl::in_order(const NamedTensors& named) const {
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

}  // namespace bitmill
