// Attention, a few queries at a time, so that the scores never leave the cache.
#include "cpu/product.h"
#include "ops/product.h"

namespace bitmill::cpu {
namespace {

constexpr Index kScoreFloats = 6 << 10;

/// A stack of matrices, repeated over the batch.
struct Matrices {
  Matrices() = default;
  Matrices(const View& view, const Shape& batch) : buffer(view.buffer) {
    const Layout layout = over_batch(view.layout, batch);
    starts = layout.first(batch.size());
    strides = {layout.strides[batch.size()], layout.strides.back()};
  }

  float* at(const Frame& frame, Index matrix, Index row = 0) const {
    return frame.start(buffer) + starts.offset_of(matrix) + row * strides.row;
  }

  /// Without data if there are none.
  Operand rows(const Frame& frame, Index matrix, Index first) const {
    return {buffer < 0 ? nullptr : at(frame, matrix, first), strides.row};
  }

  int buffer = -1;
  Layout starts;
  Strides strides{};
};

/// Room for the result with its axes in the same order in memory as the queries have. Heads that
/// were split off by a view can then be merged again by one.
View allocate_like(const Lowering& lowering, const Layout& queries) {
  const Value y = lowering.group.root->result();
  Dims order = Dims::range(0, y.rank());
  if (queries.rank() == y.rank()) {
    std::stable_sort(order.begin(), order.end() - 1,
                     [&](Index a, Index b) { return queries.strides[a] > queries.strides[b]; });
  }
  const View room = lowering.plan.temporary({DType::f32, y.shape().pick(order)});
  const View view = room.with(room.layout.pick(inverse(order)));
  lowering.plan.bind(y, view);
  return view;
}

/// A mask, which may be null, with whole rows that repeat over the scores.
Matrices over_scores(PlanBuilder& plan, Value value, const Shape& scores) {
  if (!value) return {};
  View mask = plan.view(value);
  mask.layout = mask.layout.broadcast_to(broadcast_shapes(mask.shape(), {1, scores.back()}));
  if (scores.back() > 1 && mask.layout.strides.back() != 1) mask = plan.dense_copy(mask);
  return {mask.with(mask.layout.broadcast_to(scores)), batch_of(scores)};
}

/// A task packs one head's keys and values, and takes a run of its queries through them.
class AttentionStep {
 public:
  explicit AttentionStep(const Lowering& lowering)
      : kernels_(&lowering.kernels),
        op_(*lowering.group.root->op.as<Attention>()),
        key_panels_(*kernels_, lowering.input(0).shape().back(), lowering.input(1).shape().back()),
        value_panels_(*kernels_, lowering.input(1).shape().back(),
                      lowering.input(2).shape().back()) {
    PlanBuilder& plan = lowering.plan;
    const Shape& shape = lowering.group.shape();
    const Shape batch = batch_of(shape);
    const Index query_count = shape[batch.size()];
    const Index key_count = value_panels_.depth();

    const View queries = plan.dense_rows(lowering.input(0));
    queries_ = {queries, batch};
    keys_ = {plan.view(lowering.input(1)), batch};
    values_ = {plan.view(lowering.input(2)), batch};
    out_ = {allocate_like(lowering, queries.layout), batch};
    mask_ = over_scores(plan, lowering.input(3), batch + Shape{query_count, key_count});
    kept_ = over_scores(plan, lowering.input(4), batch + Shape{query_count, key_count});

    heads_ = batch.product();
    const Index threads = plan.threads();
    const bool even = heads_ % threads == 0 || heads_ >= 8 * threads;
    runs_ = {query_count, even ? 1 : std::min(threads, ceil_div(query_count, 12))};
    score_stride_ = round_up(key_count, 16);
    block_rows_ = std::clamp<Index>(kScoreFloats / score_stride_ / 6 * 6, 12, 48);
    const auto reserve = [&](Index floats) {
      return plan.reserve_scratch(floats * Index{sizeof(float)});
    };
    packed_keys_ = reserve(key_panels_.floats());
    packed_values_ = reserve(value_panels_.floats());
    scores_ = reserve(block_rows_ * score_stride_);
  }

  Index tasks() const { return heads_ * runs_.pieces; }

  void operator()(const Frame& frame, Index task) const {
    const Index head = task / runs_.pieces;
    float* const keys = frame.scratch_at(packed_keys_);
    float* const values = frame.scratch_at(packed_values_);
    for (Index panel = 0; panel < key_panels_.count(); ++panel) {
      key_panels_.pack(keys_.at(frame, head), keys_.strides, panel, keys);
    }
    for (Index panel = 0; panel < value_panels_.count(); ++panel) {
      value_panels_.pack(values_.at(frame, head), values_.strides, panel, values);
    }

    const Interval run = runs_[task % runs_.pieces];
    const auto blocks = Partition::at_most(run.size(), block_rows_);
    for (Index block = 0; block < blocks.pieces; ++block) {
      const Index first = run.begin + blocks[block].begin;
      const Tile scores{frame.scratch_at(scores_), score_stride_, blocks[block].size(),
                        value_panels_.depth()};
      multiply(queries_.rows(frame, head, first), key_panels_, keys, scores);
      const SoftmaxOptions options{op_.scale, mask_.rows(frame, head, first), op_.zero_nan_weights,
                                   kept_.rows(frame, head, first), op_.fill};
      kernels_->softmax(scores.operand(), scores, options);
      multiply(scores.operand(), value_panels_, values,
               {out_.at(frame, head, first), out_.strides.row, scores.rows, 0});
    }
  }

 private:
  void multiply(const Operand& left, const Panels& panels, const float* packed,
                const Tile& out) const {
    std::array<const void*, kMaxRows> rows;
    for (Index r = 0; r < out.rows; ++r) rows[r] = left.data + r * left.row_stride;
    const Segment whole{0, panels.depth()};
    for (Index panel = 0; panel < panels.count(); ++panel) {
      kernels_->floats.multiply({.rows = rows.data(),
                                 .row_count = out.rows,
                                 .shift = 0,
                                 .segments = &whole,
                                 .segment_count = 1,
                                 .panel = packed + panels.offset(panel),
                                 .columns = panels.columns(panel).size(),
                                 .out = out.data + panels.columns(panel).begin,
                                 .out_stride = out.row_stride});
    }
  }

  const Kernels* kernels_;
  Attention op_;
  Panels key_panels_;
  Panels value_panels_;
  Matrices queries_;
  Matrices keys_;
  Matrices values_;
  Matrices mask_;
  Matrices kept_;
  Matrices out_;
  Index heads_ = 0;  ///< Through the whole batch.
  Partition runs_;   ///< Of one head's queries.
  Index score_stride_ = 0;
  Index block_rows_ = 0;
  // In scratch.
  Index packed_keys_ = 0;
  Index packed_values_ = 0;
  Index scores_ = 0;
};

}  // namespace

void lower_attention(const Lowering& lowering) {
  lowering.add_step("attention", AttentionStep(lowering));
}

}  // namespace bitmill::cpu
