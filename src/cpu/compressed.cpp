#include "cpu/compressed.h"

namespace bitmill::cpu {

CompressedPanels::CompressedPanels(const Lowering& lowering)
    : kernels_(&lowering.kernels),
      op_(*lowering.group.root->op.as<CompressedMatMul>()),
      is_signed_(lowering.input(1).dtype() == DType::i8),
      words_(pack_codes(lowering, op_.bits)),
      zeros_(pack_numbers(lowering, lowering.input(2))),
      scales_(pack_numbers(lowering, lowering.input(3))),
      room_(lowering.plan.reserve_scratch(kMostRows * kernels_->panel_width * kWordBytes)) {}

CompressedPanels::Part CompressedPanels::pack_codes(const Lowering& lowering, Index bits) {
  const Value codes = lowering.input(1);
  const Index rows = codes.shape()[0];
  const Index columns = codes.shape()[1];
  const Panels panels(lowering.kernels, ceil_div(rows * bits, 32), columns);
  const auto pack = [&](const void* source, float* target) {
    const std::vector<std::int32_t> zeros(lowering.kernels.panel_width);
    std::fill_n(target, panels.floats(), 0);
    for (Index panel = 0; panel < panels.count(); ++panel) {
      const Interval part = panels.columns(panel);
      lowering.kernels.pack_words({static_cast<const std::uint8_t*>(source) + part.begin, false,
                                   columns, rows, part.size(), zeros.data(), bits,
                                   target + panels.offset(panel), panels.stride(panel), nullptr});
    }
  };
  return {panels,
          lowering.plan.packed(codes, fmt::format("compressed/{}", bits), panels.floats(), pack)};
}

CompressedPanels::Part CompressedPanels::pack_numbers(const Lowering& lowering, Value numbers) {
  const Panels panels(lowering.kernels, numbers.shape()[0], numbers.shape()[1]);
  return {panels, lowering.plan.packed(
                      numbers, "matrix", panels.floats(), [&](const void* source, float* target) {
                        panels.pack(source, Layout::dense(numbers.shape()), target);
                      })};
}

const float* CompressedPanels::expand(const Frame& frame, Index panel, Interval rows) const {
  float* const room = frame.scratch_at(room_);
  const Index stride = words_.panels.stride(panel);
  for_each_row_piece(rows, op_.block, [&](Index block, Interval part) {
    const Index first = block * op_.block + part.begin;
    kernels_->expand_words({words_.row(frame, panel, first * op_.bits / 32), op_.bits, is_signed_,
                            part.size(), stride, zeros_.row(frame, panel, block),
                            scales_.row(frame, panel, block),
                            room + (first - rows.begin) * stride});
  });
  return room;
}

}  // namespace bitmill::cpu
