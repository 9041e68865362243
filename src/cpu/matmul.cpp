// Matrix products, of floats, of codes, and of floats with compressed weights.
#include "cpu/copy.h"
#include "cpu/product.h"
#include "ops/product.h"

namespace bitmill::cpu {
namespace {

/// One panel of one matrix of the stack.
struct PackingTask {
  PackingTask(const Panels& panels, const Layout& matrices, Index task)
      : panel(task % panels.count()),
        source(matrices.first(matrices.rank() - 2).offset_of(task / panels.count())),
        target(task / panels.count() * panels.floats()),
        strides{matrices.strides[matrices.rank() - 2], matrices.strides.back()} {}

  Index panel;
  Index source;
  Index target;
  Strides strides;
};

/// The panels of every matrix of the right side, packed now if it is a constant.
View pack_floats(const Lowering& lowering, const Panels& panels) {
  PlanBuilder& plan = lowering.plan;
  const Value right = lowering.input(1);
  const Index count = batch_of(right.shape()).product();
  const auto pack = [panels](const float* source, const Layout& layout, float* packed,
                             Index number) {
    const PackingTask task(panels, layout, number);
    panels.pack(source + task.source, task.strides, task.panel, packed + task.target);
  };
  if (right.constant()) {
    return plan.packed(
        right, "matrix", count * panels.floats(), [&](const void* source, float* packed) {
          for (Index task = 0; task < count * panels.count(); ++task) {
            pack(static_cast<const float*>(source), Layout::dense(right.shape()), packed, task);
          }
        });
  }
  const View source = plan.view(right);
  const View packed = plan.temporary({DType::f32, {count, panels.floats()}});
  plan.add_helper("pack", source, packed, count * panels.count(),
                  [=](const Frame& frame, Index task) {
                    pack(frame.start(source.buffer), source.layout, frame.at(packed), task);
                  });
  return packed;
}

View pack_codes(const Lowering& lowering, const Layer& layer, const Panels& panels) {
  const Index count = batch_of(lowering.input(1).shape()).product();
  return layer.packed(lowering, "matrix", count * panels.floats(), count * panels.count(),
                      [=, depth = lowering.input(0).shape().back()](
                          const std::uint8_t* codes, const Layout& layout,
                          const std::int32_t* zeros, float* packed, Index number) {
                        const PackingTask task(panels, layout, number);
                        layer.pack({codes + task.source, task.strides.row, zeros}, {&depth, 1},
                                   panels, task.panel, packed + task.target);
                      });
}

View left_side(const Lowering& lowering, const Layer& layer) {
  const View left = lowering.plan.dense_rows(lowering.input(0));
  if (left.dtype == layer.left_dtype()) {
    return left.shape().back() % layer.dots().per_word == 0 ? left : lowering.plan.with_slack(left);
  }
  const View wide = lowering.plan.temporary({layer.left_dtype(), left.shape()});
  Copies copies(lowering.kernels);
  copies.add(left, wide);
  lowering.plan.add_helper("widen", left, wide, copies.tasks(), copies);
  return wide;
}

}  // namespace

void lower_matmul(const Lowering& lowering) {
  const Layer layer(lowering);
  const Shape& right = lowering.input(1).shape();
  const View left = left_side(lowering, layer);
  const Shape batch = batch_of(lowering.group.shape());
  const Panels panels = layer.panels(layer.words(left.shape().back()), right.back());
  Product product{.layer = layer,
                  .left = left.with(over_batch(left.layout, batch).first(batch.size() + 1)),
                  .segments = {{0, panels.depth()}},
                  .panels = panels};

  // If all the batches share one matrix, their rows make one tall product.
  if (batch_of(right).product() > 1) {
    product.batches = Layout::dense(batch_of(right) + Shape{panels.floats()})
                          .first(right.size() - 2)
                          .broadcast_to(batch);
  }
  if (lowering.group.root->op.as<CompressedMatMul>() != nullptr) {
    product.compressed.emplace(lowering);
  } else {
    product.right =
        (layer.is_integer() ? pack_codes(lowering, layer, panels) : pack_floats(lowering, panels))
            .buffer;
  }
  add_product(lowering, "matmul", std::move(product));
}

}  // namespace bitmill::cpu
