#include "runtime/plan_cache.h"

#include <algorithm>
#include "cpu/backend.h"
#include "fuse/narrowing.h"
#include "fuse/widening.h"
#include "gpu/backend.h"
#include "ops/ranges.h"
#include "rewrite/float16.h"
#include "rewrite/quantized_form.h"

namespace bitmill {

namespace {

/// The whole cache has room for the allowances of this many graphs: stages, and bodies of loops.
constexpr std::size_t kGraphs = 8;

std::unique_ptr<Backend> backend_for(const Options& options) {
  std::unique_ptr<Backend> host = options.optimize
                                      ? std::make_unique<cpu::CpuBackend>(cpu::select_kernels())
                                      : std::make_unique<Backend>();
  return options.device == "cpu" ? std::move(host) : gpu::make_backend(options, std::move(host));
}

std::vector<Group> into_groups(Graph& graph) {
  repeat_dequantization(graph);
  const std::vector<Group> groups = fuse(graph);
  return narrow_stored_integers(graph, groups) ? fuse(graph) : groups;
}

}  // namespace

PlanCache::PlanCache(const Options& options, int threads, bool is_exact)
    : is_exact_(is_exact),
      optimizes_(options.optimize),
      rounds_to_float16_(options.precision == "f16"),
      rewriter_(options.disabled_rules),
      backend_(backend_for(options)),
      threads_(optimizes_ && options.device == "cpu" ? threads : 1),
      capacity_(options.max_plans),
      weights_(options.max_memory) {}

bool PlanCache::Entry::fits(const Source& other, std::span<const Tensor> others) const {
  if (source.get() != &other) return false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].type() != others[i].type()) return false;
    if (other.needs_value(i) && !std::ranges::equal(inputs[i].bytes(), others[i].bytes())) {
      return false;
    }
  }
  return true;
}

std::shared_ptr<const CompiledStage> PlanCache::find(const SourcePtr& source,
                                                     std::span<const Tensor> inputs) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.fits(*source, inputs); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->stage;
  }

  weights_.forget_unused();  // A failed compilation may have left some.
  Entry entry{source, {}, std::make_shared<CompiledStage>(compile(*source, inputs))};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    entry.inputs.push_back(source->needs_value(i) ? own_copy(inputs[i])
                                                  : Tensor(inputs[i].type(), nullptr));
  }
  entries_.push_front(entry);
  // Each graph has its own allowance, so that a loop through many shapes cannot evict its caller.
  std::size_t count = 0;
  entries_.remove_if(
      [&](const Entry& other) { return other.source == source && ++count > capacity_; });
  if (entries_.size() > kGraphs * capacity_) entries_.pop_back();
  weights_.forget_unused();
  return entry.stage;
}

CompiledStage PlanCache::compile(const Source& source, std::span<const Tensor> inputs) {
  const Stage stage = specialise(source, inputs);
  Graph& graph = *stage.graph;
  CompiledStage compiled{.sequel = stage.sequel, .outline = Outline(graph)};
  if (is_exact_) Ranges(graph).require_no_overflow();
  // The rules decide how an integer model rounds, so the plain evaluator must follow them too.
  if (optimizes_ || (!is_exact_ && has_integer_layers(graph))) {
    compiled.fired = rewriter_.rewrite(graph);
  }
  if (rounds_to_float16_) compiled.fired["operands-to-float16"] = round_operands_to_float16(graph);
  compiled.taps = output_taps(graph);
  const Plan& plan = compiled.plan = PlanBuilder::build(
      graph, optimizes_ ? into_groups(graph) : leave_unfused(graph), *backend_, weights_, threads_);
  Index bytes = plan.arena_bytes + threads_ * plan.scratch_bytes;
  for (const TensorType& output : plan.outputs) bytes += output.bytes();
  weights_.require_room_for(bytes);
  return compiled;
}

}  // namespace bitmill
