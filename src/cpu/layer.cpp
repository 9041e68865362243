#include "cpu/layer.h"
#include "cpu/copy.h"
#include "ops/codes.h"
#include "ops/notation.h"

namespace bitmill::cpu {

Layer::Layer(const Lowering& lowering)
    : kernels_(&lowering.kernels),
      dots_(&kernels_->floats),
      is_signed_(lowering.input(1).dtype() == DType::i8) {
  if (!is_code(lowering.input(0).dtype())) return;
  const Value zeros = lowering.input(3);
  const bool fits_bytes =
      zeros.constant() &&
      std::ranges::count(to_integers(zeros), is_signed_ ? 0 : 128) == zeros.size();
  dots_ = fits_bytes && kernels_->quads.per_word > 0 ? &kernels_->quads : &kernels_->pairs;
  zero_ = lowering.plan.view(lowering.input(2));
}

DType Layer::left_dtype() const {
  if (!is_integer()) return DType::f32;
  return dots_ == &kernels_->quads ? DType::u8 : DType::u16;
}

void Layer::pack(const Codes& codes, Index rows, Index columns, float* out, Index out_stride,
                 float* sums) const {
  kernels_->pack_words({codes.first, is_signed_, codes.row_stride, rows, columns, codes.zeros,
                        32 / dots_->per_word, out, out_stride, sums});
}

void Layer::pack(const Codes& codes, std::span<const Index> runs, const Panels& panels, Index panel,
                 float* packed) const {
  const Interval columns = panels.columns(panel);
  const Index stride = panels.stride(panel);
  float* out = packed + panels.offset(panel);
  float* const sums = out + panels.depth() * stride;
  std::fill_n(sums, stride, 0);
  for (Index row = 0; const Index run : runs) {
    pack(codes.from(row, columns.begin), run, columns.size(), out, stride, sums);
    row += run;
    out += words(run) * stride;
  }
}

View Layer::packed(const Lowering& lowering, const std::string& name, Index floats, Index tasks,
                   const Pack& pack) const {
  PlanBuilder& plan = lowering.plan;
  const Value weights = lowering.input(1);
  if (weights.constant() && lowering.input(3).constant()) {
    const Tensor zeros = lowering.input(3).constant()->load();
    const std::string_view zero_bytes(reinterpret_cast<const char*>(zeros.raw()),
                                      zeros.bytes().size());
    return plan.packed(weights, fmt::format("{}/{}", name, zero_bytes), floats,
                       [&](const void* codes, float* target) {
                         for (Index task = 0; task < tasks; ++task) {
                           pack(static_cast<const std::uint8_t*>(codes),
                                Layout::dense(weights.shape()), zeros.data<std::int32_t>(), target,
                                task);
                         }
                       });
  }
  const View codes = plan.dense_rows(weights);
  const View zeros = plan.dense(lowering.input(3));
  const View target = plan.temporary({DType::u8, {floats * kWordBytes}});
  plan.add_helper("pack", codes, target, tasks, [=](const Frame& frame, Index task) {
    pack(frame.start<std::uint8_t>(codes.buffer), codes.layout, frame.at<std::int32_t>(zeros),
         frame.at(target), task);
  });
  return target;
}

Layout by_tap(const Layout& weights) {
  return weights.pick(Dims::range(2, weights.rank()) + Dims{1, 0});
}

Tensor codes_by_tap(const Kernels& kernels, const std::uint8_t* codes, const Layout& weights) {
  const Layout source = by_tap(weights);
  Tensor matrix({DType::u8, source.shape});
  Copy(source, Layout::dense(source.shape), DType::u8).run(kernels, codes, matrix.raw());
  return matrix;
}

}  // namespace bitmill::cpu
