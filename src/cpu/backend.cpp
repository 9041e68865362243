#include "cpu/backend.h"

#include "cpu/bit_layer.h"
#include "cpu/copy.h"
#include "cpu/lowering.h"
#include "ops/codes.h"
#include "ops/convolution.h"
#include "ops/indexing.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/recurrent.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "ops/selection.h"

namespace bitmill::cpu {

void CpuBackend::lower(const Group& group, PlanBuilder& plan) const {
  static const std::pair<const Op::Kind*, void (*)(const Lowering&)> kRoots[] = {
      {Op::kind_of<Convolution>(), lower_convolution},
      {Op::kind_of<MatMul>(), lower_matmul},
      {Op::kind_of<IntegerConvolution>(), lower_convolution},
      {Op::kind_of<IntegerMatMul>(), lower_matmul},
      {Op::kind_of<CompressedMatMul>(), lower_matmul},
      {Op::kind_of<Attention>(), lower_attention},
      {Op::kind_of<Pool>(), lower_pool},
      {Op::kind_of<Softmax>(), lower_softmax},
      {Op::kind_of<Normalize>(), lower_normalize},
      {Op::kind_of<Reduce>(), lower_reduce},
      {Op::kind_of<IntegerSum>(), lower_integer_sum},
      {Op::kind_of<Resample>(), lower_resample},
      {Op::kind_of<Concat>(), lower_concat},
      {Op::kind_of<Pad>(), lower_pad},
      {Op::kind_of<Gather>(), lower_gather},
      {Op::kind_of<Recurrence>(), lower_recurrence},
      {Op::kind_of<TopK>(), lower_top_k},
  };
  const Lowering lowering{group, plan, kernels_};
  if (group.root == nullptr) return lower_elementwise(lowering);
  if (is_integer_layer(group.root->op) && is_kernel_work(*group.root) && lower_to_bits(lowering)) {
    return;
  }
  for (const auto& [kind, lower_root] : kRoots) {
    if (group.root->op.kind() == kind && is_kernel_work(*group.root)) return lower_root(lowering);
  }
  Backend::lower(group, plan);
}

void CpuBackend::copy(const View& from, const View& to, PlanBuilder& plan) const {
  if (size_of(to.dtype) != kWordBytes && size_of(to.dtype) != 1) {
    return Backend::copy(from, to, plan);
  }
  if (const std::optional<Dims> order = stopover_order(from.layout, to.layout)) {
    const View room = plan.temporary({to.dtype, to.shape().pick(*order)});
    const View between = room.with(room.layout.pick(inverse(*order)));
    add_copy(from, between, plan);
    return add_copy(between, to, plan);
  }
  add_copy(from, to, plan);
}

void CpuBackend::add_copy(const View& from, const View& to, PlanBuilder& plan) const {
  Copies copies(kernels_);
  copies.add(from, to);
  plan.add_helper("copy", from, to, copies.tasks(), copies);
}

}  // namespace bitmill::cpu
