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
      spool.add(inputs);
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
  const Spool spool = take_all(*original, samples, options);
  return for_model(path.string(), [&] {
    const Runner run = [&](const SourcePtr& graph, std::vector<Tensor> inputs) {
      return original->run_stages(graph, original->recollection.for_first_run(std::move(inputs)),
                                  {});
    };
    auto [source, report] = quantize_to_int8(*original->probes.tapping(),
                                             original->imported.outputs, spool, run, options);
    ImportedModel model = std::move(original->imported);
    model.source = std::move(source);
    original.reset();
    return Quantized{
        Model(std::make_shared<Model::Impl>(path.string(), std::move(model), settings)),
        std::move(report)};
  });
}

}  // namespace bitmill
