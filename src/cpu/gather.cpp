#include "cpu/lowering.h"
#include "ops/indexing.h"

namespace bitmill::cpu {
namespace {

/// A smaller table is simply read whole.
constexpr Index kLazyTableBytes = Index{4} << 20;

}  // namespace

void lower_gather(const Lowering& lowering) {
  PlanBuilder& plan = lowering.plan;
  const Gather gather = *lowering.group.root->op.as<Gather>();
  const Value table = lowering.input(0);
  const View indices = plan.dense(lowering.input(1));
  const View y = plan.allocate(lowering.group.root->result());
  const Index count = gather.row_count(table.shape(), indices.shape());
  const Index row_floats = y.shape().product() / count;
  const auto rows = Partition::by_floats(count, row_floats);

  if (resolve_axis(gather.axis, table.rank()) == 0 && table.constant() &&
      table.constant()->is_stored() && table.type().bytes() >= kLazyTableBytes) {
    const std::shared_ptr<LazyCopy> x = plan.weights().lazy(table.constant());
    const Index row_bytes = row_floats * Index{sizeof(float)};
    return plan.add_step("lookup", rows.pieces, [=](const Frame& frame, Index task) {
      const Tensor keys = frame.tensor(indices);
      for (Index row = rows[task].begin; row < rows[task].end; ++row) {
        const Index source = read_index(keys, row, x->tensor().shape()[0]);
        x->fetch({source * row_bytes, (source + 1) * row_bytes});
      }
      gather.copy_rows(x->tensor(), keys, frame.tensor(y), rows[task]);
    });
  }
  plan.add_step("gather", rows.pieces, [=, x = plan.dense(table)](const Frame& frame, Index task) {
    gather.copy_rows(frame.tensor(x), frame.tensor(indices), frame.tensor(y), rows[task]);
  });
}

}  // namespace bitmill::cpu
