#include "bitmill/quantize.h"
#include <algorithm>
#include <cmath>
#include "graph/convert.h"
#include "quantize/quantizer.h"
#include "runtime/model_impl.h"

namespace bitmill {
namespace {

void require_usable(const TensorInfo& input, const Tensor& given) {
  if (!is_float(given.dtype())) return;
  const Tensor values = convert(given, DType::f32);
  require(std::ranges::all_of(values.values<float>(), [](float x) { return std::isfinite(x); }),
          "input '{}' has an infinity or a NaN", input.name);
}

/// An exact model has fixed shapes. If each input's first extent is open or 1, it takes one sample,
/// and runs a batch sample by sample.
bool goes_by_sample(const std::vector<TensorInfo>& inputs) {
  return std::ranges::all_of(inputs, [](const TensorInfo& input) {
    return input.shape && !input.shape->empty() && (*input.shape)[0] <= 1;
  });
}

void add_for_exact(const std::vector<TensorInfo>& declared, std::vector<Tensor> inputs,
                   Spool& spool) {
  const Index count = goes_by_sample(declared) && !inputs.empty() ? inputs[0].shape()[0] : 1;
  const std::vector<Tensor> batches = inputs;
  for (Index i = 0; i < count; ++i) {
    for (std::size_t k = 0; count > 1 && k < inputs.size(); ++k) {
      require(batches[k].shape()[0] == count, "its inputs differ in their batch");
      inputs[k] = copy_view(batches[k], Layout::dense(batches[k].shape()).sliced(0, i, 1, 1));
    }
    require(
        spool.size() == 0 || std::ranges::equal(inputs, spool[0], {}, &Tensor::type, &Tensor::type),
        "its shapes are not those of the first; an exact model has fixed ones");
    spool.add(inputs);
  }
}

void declare_exact(ImportedModel& model, const std::vector<Tensor>& sample) {
  model.is_exact = true;
  model.runs_by_sample = goes_by_sample(model.inputs);
  for (std::size_t i = 0; i < sample.size(); ++i) model.inputs[i].shape = sample[i].shape();
}

/// The caller's code runs in the caller's floating-point mode.
Spool take_all(const Model::Impl& model, const Samples& samples, const QuantizeOptions& options) {
  Spool spool;
  bool has_elements = false;
  while (const std::optional<NamedTensors> sample = samples()) {
    within(fmt::format("{}: sample {}", model.path, spool.size()), [&] {
      const std::vector<Tensor> inputs = model.in_order(*sample);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        require_usable(model.imported.inputs[i], inputs[i]);
        has_elements = has_elements || inputs[i].size() > 0;
      }
      options.to == "exact" ? add_for_exact(model.imported.inputs, inputs, spool)
                            : spool.add(inputs);
    });
    if (options.progress) options.progress("reading samples", spool.size(), 0);
  }
  require(has_elements, "{}: there are no samples to calibrate with", model.path);
  if (options.progress) options.progress("reading samples", spool.size(), spool.size());
  return spool;
}

}  // namespace

Quantized quantize(const std::filesystem::path& path, const Samples& samples,
                   const QuantizeOptions& options) {
  const Options settings{.threads = options.threads};
  check(options);
  check(settings);
  auto original = for_model(path.string(), [&] {
    return std::make_unique<Model::Impl>(path.string(), import_model(path), settings);
  });
  if (options.to == "exact" &&
      original->source->graph->inputs().size() > original->imported.inputs.size()) {
    unsupported("{}: an exact model cannot have state or random numbers", path.string());
  }
  const Spool spool = take_all(*original, samples, options);
  return for_model(path.string(), [&] {
    const Runner run = [&](const SourcePtr& graph, std::vector<Tensor> inputs) {
      return original->run_stages(graph, original->recollection.for_first_run(std::move(inputs)),
                                  {});
    };
    auto [source, report] = quantize_graph(*original->probes.tapping(), original->imported.outputs,
                                           spool, run, options);
    ImportedModel model = std::move(original->imported);
    model.source = std::move(source);
    model.files.clear();
    if (options.to == "exact") declare_exact(model, spool[0]);
    original.reset();
    return Quantized{
        Model(std::make_shared<Model::Impl>(path.string(), std::move(model), settings)),
        std::move(report)};
  });
}

}  // namespace bitmill
