#include "bitmill/model.h"

#include <algorithm>
#include <chrono>

#include "cpu/kernels.h"
#include "formats/bml/bml.h"
#include "gpu/backend.h"
#include "runtime/model_impl.h"
#include "runtime/reporting.h"

namespace bitmill {

Model Model::load(const std::filesystem::path& path, const Options& options) {
  check(options);
  return for_model(path.string(), [&] {
    return Model(std::make_shared<Impl>(path.string(), import_model(path), options));
  });
}

std::vector<TensorInfo> Model::read_inputs(const std::filesystem::path& path) {
  return for_model(path.string(), [&] { return import_model(path).inputs; });
}

void Model::save(const std::filesystem::path& path) const {
  for_model(path.string(), [&] {
    require(path.extension() == ".bml", "the name of a saved model must end in .bml");
    bml::save_model(impl_->imported, *impl_->probes.tapping(), path);
  });
}

const std::vector<TensorInfo>& Model::inputs() const { return impl_->imported.inputs; }

const std::vector<TensorInfo>& Model::outputs() const { return impl_->imported.outputs; }

int Model::threads() const { return impl_->executor.threads(); }

const std::vector<std::filesystem::path>& Model::files() const { return impl_->imported.files; }

Cost Model::cost(const std::map<std::string, Shape>& shapes) const {
  return for_model(impl_->path, [&] { return impl_->cost(shapes); });
}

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
  for (const Format& format : formats()) {
    if (format.operators != nullptr) names[format.name] = format.operators();
  }
  return names;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all = gpu::list_devices();
  all.insert(all.begin(), {"cpu", instruction_set() + " kernels"});
  return all;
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
