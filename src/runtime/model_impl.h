#pragma once

#include <chrono>

#include "bitmill/model.h"
#include "core/float_mode.h"
#include "formats/formats.h"
#include "plan/executor.h"
#include "runtime/gate.h"
#include "runtime/plan_cache.h"
#include "runtime/probes.h"
#include "runtime/recollection.h"

namespace bitmill {

void check(const Options& options);

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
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

class Model::Impl {
 public:
  /// `name` stands in errors.
  Impl(std::string name, ImportedModel model, const Options& options);

  std::vector<Tensor> run(const SourcePtr& graph, const NamedTensors& named,
                          const Records& records = {});

  std::shared_ptr<const CompiledStage> compile(const std::vector<TensorType>& types);

  Cost cost(const std::map<std::string, Shape>& shapes) const;

  std::vector<Tensor> run_stages(SourcePtr graph, std::vector<Tensor> values,
                                 const Records& records);

  std::vector<Tensor> in_order(const NamedTensors& named) const;

  const std::string path;
  ImportedModel imported;
  Recollection recollection;
  Executor executor;
  const std::shared_ptr<Source> source;
  Probes probes;

 private:
  /// How many runs these inputs take: more than one for a batch that goes sample by sample.
  Index runs_for(const NamedTensors& given) const;

  std::vector<Tensor> run_stage(const CompiledStage& stage, const std::vector<Tensor>& inputs,
                                const Records& records);

  std::vector<Tensor> run_call(const Sequel::Call& call, const std::vector<Tensor>& inputs,
                               RunReport* report);

  /// With fixed shapes, all the work and every error that can come before the first run come now.
  /// If only a batch and a sequence length are open, a plan for ones at least packs the weights,
  /// whose layout does not depend on those two.
  void compile_ahead();

  std::string input_list() const;

  Gate gate_;
  PlanCache plans_;
};

}  // namespace bitmill
