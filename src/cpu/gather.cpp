#include "cpu/lowering.h"
#include "ops/indexing.h"

namespace bitmill::cpu {
namespace {

/// Most of a vocabulary's embeddings are never looked up, so they need not take memory. A row is
/// read from the file on each use instead, which pays only if rows are many and long.
bool should_stay_in_file(Value table, Index axis, Index row_length) {
  return axis == 0 && table.constant() && table.constant()->is_external() && row_length >= 256 &&
         table.shape()[0] >= 8192;
}

}  // namespace

void lower_gather(const Lowering& lowering) {
  PlanBuilder& plan = lowering.plan;
  const Gather gather = *lowering.group.root->op.as<Gather>();
  const Value table = lowering.input(0);
  const View indices = plan.dense(lowering.input(1));
  const View y = plan.allocate(lowering.group.root->result());
  const Index count = gather.row_count(table.shape(), indices.shape());
  const Index row_length = y.shape().product() / count;
  const auto rows = Partition::by_floats(count, row_length);

  const Index row_bytes = row_length * size_of(table.dtype());
  if (should_stay_in_file(table, resolve_axis(gather.axis, table.rank()), row_length)) {
    return plan.add_step("lookup", rows.pieces,
                         [=, x = table.constant()](const Frame& frame, Index task) {
                           const Tensor keys = frame.tensor(indices);
                           const std::span<std::byte> result = frame.tensor(y).bytes();
                           for (Index row = rows[task].begin; row < rows[task].end; ++row) {
                             x->read(read_index(keys, row, x->type().shape[0]) * row_bytes,
                                     result.subspan(row * row_bytes, row_bytes));
                           }
                         });
  }
  plan.add_step("gather", rows.pieces, [=, x = plan.dense(table)](const Frame& frame, Index task) {
    gather.copy_rows(frame.tensor(x), frame.tensor(indices), frame.tensor(y), rows[task]);
  });
}

}  // namespace bitmill::cpu
