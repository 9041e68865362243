#include "cpu/panels.h"

#include "cpu/copy.h"

namespace bitmill::cpu {

Panels::Panels(const Kernels& kernels, Index depth, Index columns, Index spare_rows)
    : kernels_(&kernels),
      depth_(depth),
      rows_(depth + spare_rows),
      columns_(columns),
      width_(round_up(Partition::at_most(columns, kernels.panel_width).longest(), kernels.lanes)) {}

void Panels::clear_spare_columns(Index panel, float* packed) const {
  const float zero = 0;
  const Index used = columns(panel).size();
  if (used == stride(panel)) return;
  kernels_->copy(&zero, {0, 0}, packed + offset(panel) + used, {stride(panel), 1}, depth_,
                 stride(panel) - used);
}

void Panels::pack(const float* matrix, Strides strides, Index panel, float* packed) const {
  kernels_->copy(matrix + columns(panel).begin * strides.column, strides, packed + offset(panel),
                 {stride(panel), 1}, depth_, columns(panel).size());
  clear_spare_columns(panel, packed);
}

void Panels::pack(const void* source, const Layout& layout, float* packed) const {
  const Index last = layout.rank() - 1;
  for (Index panel = 0; panel < count(); ++panel) {
    const Interval part = columns(panel);
    const Layout target =
        Layout::dense(layout.shape.with(last, stride(panel))).sliced(last, 0, part.size());
    Copy(layout.sliced(last, part.begin, part.size()), target)
        .run(*kernels_, source, packed + offset(panel));
    clear_spare_columns(panel, packed);
  }
}

}  // namespace bitmill::cpu
