#include "gpu/backend.h"

#include <algorithm>
#include <set>

#include "core/dispatch.h"
#include "gpu/driver.h"
#include "gpu/writer.h"
#include "ops/codes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reduction.h"
#include "ops/resize.h"

namespace bitmill::gpu {
namespace {

using Lower = void (*)(const Lowering&);

/// Null if the root has no kernel for its type.
Lower lowering_of(const Node& root) {
  const Op& op = root.op;
  const DType dtype = root.inputs[0].dtype();
  const auto takes = [&](Reducer reducer) {
    return dtype == DType::f32 ||
           (!is_float(dtype) && is_number(dtype) && reducer != Reducer::mean);
  };
  if (is_one_of<Concat, Pad, Gather, GatherElements, GatherND>(op)) return lower_map;
  if (const auto* pool = op.as<Pool>()) return takes(pool->reducer) ? lower_map : nullptr;
  if (const auto* reduce = op.as<Reduce>()) return takes(reduce->reducer) ? lower_reduce : nullptr;
  if (is_one_of<IntegerSum>(op)) return lower_reduce;
  if (is_one_of<IntegerConvolution, IntegerMatMul, CompressedMatMul>(op)) return lower_product;
  if (is_one_of<Convolution, MatMul>(op)) {
    return dtype == DType::f32 || dtype == DType::i32 ? lower_product : nullptr;
  }
  if (dtype != DType::f32) return nullptr;
  if (is_one_of<Softmax, Normalize>(op)) return lower_rows;
  if (is_one_of<Attention>(op)) return lower_attention;
  return is_one_of<Resample>(op) ? lower_map : nullptr;
}

class OpenClBackend : public Backend {
 public:
  OpenClBackend(const Options& options, std::unique_ptr<Backend> host)
      : session_(std::make_shared<Session>(options.device)),
        host_(std::move(host)),
        halves_weights_(options.precision == "fast"),
        tunes_(options.tune) {}

  void lower(const Group& given, PlanBuilder& plan) const override {
    Lowering lowering{given, plan, limits(), halves_weights_};
    Group& group = lowering.group;
    if (group.root != nullptr && group.epilogue.empty() && is_printable(*group.root, limits())) {
      group.epilogue = {std::exchange(group.root, nullptr)};
    }
    const Lower lower_root = group.root == nullptr ? lower_map : lowering_of(*group.root);
    if (lower_root == nullptr || !fits(group)) return host_->lower(given, plan);
    lower_root(lowering);
  }

  void copy(const View& from, const View& to, PlanBuilder& plan) const override {
    const Lowering lowering{{}, plan, limits()};
    Writer out(lowering);
    const std::string i = out.each_position(to.shape().product());
    out.store(to, i, out.load(from, offset_in(from.layout, i)));
    out.add_helper("copy", from, to);
  }

  Index alignment() const override { return limits().alignment; }
  void finish(Plan& plan) const override { load(plan, session_, tunes_); }

 private:
  const Limits& limits() const { return session_->device.limits(); }

  bool fits(const Group& group) const {
    constexpr std::size_t kOwnArguments = 4;
    std::set<int> inside;
    std::set<int> read;
    for (const Node* node : group.nodes()) {
      if (node != group.root && !is_printable(*node, limits())) return false;
      inside.insert(node->first_id);
      if (node->op.as<Lookup>() != nullptr) read.insert(node->first_id);
      for (const Value x : node->inputs) {
        if (x && x.size() == 0) return false;
        if (x && !inside.contains(x.id()) &&
            (!x.constant() || x.size() > 1 || node == group.root)) {
          read.insert(x.id());
        }
      }
    }
    const std::size_t written =
        group.outputs.size() + (group.prologue ? group.prologue->outputs.size() : 0);
    return static_cast<Index>(kOwnArguments + read.size() + written) <= limits().arguments;
  }

  std::shared_ptr<Session> session_;
  std::unique_ptr<Backend> host_;
  bool halves_weights_;
  bool tunes_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Options& options, std::unique_ptr<Backend> host) {
  return std::make_unique<OpenClBackend>(options, std::move(host));
}

}  // namespace bitmill::gpu
