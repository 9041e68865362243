#include "cpu/product.h"

#include "cpu/epilogue.h"
#include "ops/product.h"

namespace bitmill::cpu {
namespace {

// Blocking only reorders independent work: a sum that is put down and resumed is the same chain.

/// The most rows of a panel that all the tiles of a task pass over before the next are fetched.
constexpr Index kBlockDepth = 512;
/// Weights up to this size stay in the L2 cache, so short runs of rows cost nothing extra.
constexpr Index kResidentFloats = 64 << 10;
constexpr Index kShortRows = 48;
/// A task of this many multiply-adds takes a few microseconds.
constexpr Index kTaskMacs = 256 << 10;

/// Some segments of the rows, and the rows of the panel that go with them.
struct DepthBlock {
  std::vector<Segment> segments;
  Interval depth;
};

std::vector<DepthBlock> cut_depth(const std::vector<Segment>& segments, Index depth) {
  const Index most = round_up(Partition::at_most(depth, kBlockDepth).longest(), 16);
  std::vector<DepthBlock> blocks(1);
  for (Segment rest : segments) {
    while (rest.length > 0) {
      const Index reached = blocks.back().depth.end;
      if (blocks.back().depth.size() == most) blocks.push_back({{}, {reached, reached}});
      const Index length = std::min(rest.length, most - blocks.back().depth.size());
      blocks.back().segments.push_back({rest.offset, length});
      blocks.back().depth.end += length;
      rest = {rest.offset + length, rest.length - length};
    }
  }
  return blocks;
}

/// Fills `pointers` with the starts of the rows in `interval`.
void point_at_rows(const float* base, const Layout& rows, Interval interval,
                   const float** pointers) {
  const Index length = rows.shape.back();
  const Index step = rows.strides.back();
  for_each_row_piece(interval, length, [&](Index line, Interval part) {
    const float* start = base + rows.offset_of(line * length);
    for (Index i = part.begin; i < part.end; ++i) *pointers++ = start + i * step;
  });
}

/// A task is a run of rows by a run of panels.
class ProductStep {
 public:
  ProductStep(const Lowering& lowering, Product product)
      : kernels_(&lowering.kernels),
        epilogue_(lowering, Epilogue::Tiles::by_channel),
        product_(std::move(product)),
        blocks_(cut_depth(product_.segments, product_.panels.depth())),
        width_(lowering.group.shape().back()) {
    coalesce({&product_.rows, 1});
    const Index batches = product_.batches.shape.product();
    const Index rows = product_.rows.shape.product() / batches;
    const Index panels = product_.groups * product_.panels.count();
    const Index floats = product_.groups * product_.panels.floats();
    const Index threads = lowering.plan.threads();

    streams_ = floats > kResidentFloats;
    rows_ = cut_rows(rows);
    if (batches * rows_.pieces * panels < 4 * threads && threads > 1) {
      rows_.pieces = std::min(round_up(rows_.pieces, threads), ceil_div(rows, 6));
    }
    // With few rows, the time goes to reading the weights.
    const Index panel_macs = std::max<Index>(rows_.longest(), 8) * floats / panels;
    panels_ = Partition::at_most(panels, kTaskMacs / panel_macs);
    tasks_ = batches * rows_.pieces * panels_.pieces;
  }

  Index tasks() const { return tasks_; }

  void operator()(const Frame& frame, Index task) const {
    const Index run = task / panels_.pieces;
    const Index batch = run / rows_.pieces;
    compute(frame, batch, rows_[run % rows_.pieces] + batch * rows_.count,
            panels_[task % panels_.pieces]);
  }

  void run_pixels(const Frame& frame, Interval rows) const {
    const Partition runs = cut_rows(rows.size());
    for (Index run = 0; run < runs.pieces; ++run) {
      compute(frame, 0, runs[run] + rows.begin, {0, panels_.count});
    }
  }

 private:
  Partition cut_rows(Index rows) const {
    return Partition::at_most(rows, streams_ ? kMaxRows : kShortRows);
  }

  void compute(const Frame& frame, Index batch, Interval rows, Interval panel_run) const {
    std::array<const float*, kMaxRows> pointers;
    point_at_rows(frame.start(product_.left), product_.rows, rows, pointers.data());
    const float* right = frame.start(product_.right) + product_.batches.offset_of(batch);
    for_each_row_piece(panel_run, product_.panels.count(), [&](Index group, Interval panels) {
      for (Index panel = panels.begin; panel < panels.end; ++panel) {
        multiply(frame, pointers.data(), rows, right, group, panel);
      }
    });
  }

  void multiply(const Frame& frame, const float* const* pointers, Interval rows, const float* right,
                Index group, Index panel) const {
    const Panels& panels = product_.panels;
    const Interval columns = panels.columns(panel) + group * (width_ / product_.groups);
    const Index stride = panels.stride(panel);
    right += group * panels.floats() + panels.offset(panel);
    for (const DepthBlock& block : blocks_) {
      const bool is_last = &block == &blocks_.back();
      const Index floats = block.depth.size() * stride;
      // The program follows the kernel a few rows at a time, while they are in the L1 cache.
      const auto runs =
          Partition::at_most(rows.size(), is_last && !epilogue_.empty() ? kShortRows : kMaxRows);
      for (Index i = 0; i < runs.pieces; ++i) {
        const Interval run = runs[i] + rows.begin;

        kernels_->multiply({
            .rows = pointers + runs[i].begin,
            .row_count = run.size(),
            .shift = group * product_.group_shift,
            .segments = block.segments.data(),
            .segment_count = std::ssize(block.segments),
            .panel = right + block.depth.begin * stride,
            .columns = columns.size(),
            .out = epilogue_.target(frame) + run.begin * width_ + columns.begin,
            .out_stride = width_,
            .resume = &block != &blocks_.front(),
            .finish = is_last ? epilogue_.finish(frame, run.begin, columns.begin) : Finish{},
            .prefetch = streams_ || rows.begin == 0 ? share_of(floats, runs.pieces, i) + floats
                                                    : Interval{},
        });
        if (is_last) epilogue_.apply(frame, run, columns);
      }
    }
  }

  const Kernels* kernels_;
  Epilogue epilogue_;
  Product product_;
  std::vector<DepthBlock> blocks_;
  Index width_;
  Partition rows_;    ///< Of one batch.
  Partition panels_;  ///< Through all the groups.
  Index tasks_ = 0;
  bool streams_ = false;
};

/// The buffer with the panels of every matrix of `right`, packed now if it is a constant.
int pack_matrices(const Lowering& lowering, Value right, const Panels& panels) {
  PlanBuilder& plan = lowering.plan;
  const Index count = batch_of(right.shape()).product();
  const auto pack = [panels](const float* source, const Layout& layout, float* packed, Index task) {
    const Index matrix = task / panels.count();
    const Index rank = layout.rank();
    panels.pack(source + layout.first(rank - 2).offset_of(matrix),
                {layout.strides[rank - 2], layout.strides[rank - 1]}, task % panels.count(),
                packed + matrix * panels.floats());
  };
  if (right.constant()) {
    return plan
        .packed(right, "matrix", count * panels.floats(),
                [=, layout = Layout::dense(right.shape())](const float* source, float* packed) {
                  for (Index task = 0; task < count * panels.count(); ++task) {
                    pack(source, layout, packed, task);
                  }
                })
        .buffer;
  }
  const View source = plan.view(right);
  const View packed = plan.temporary({DType::f32, {count, panels.floats()}});
  plan.add_helper("pack", source, packed, count * panels.count(),
                  [=](const Frame& frame, Index task) {
                    pack(frame.start(source.buffer), source.layout, frame.at(packed), task);
                  });
  return packed.buffer;
}

}  // namespace

void add_product(const Lowering& lowering, std::string_view kernel, Product product,
                 std::optional<Bands> bands) {
  if (!bands) return lowering.add_step(kernel, ProductStep(lowering, std::move(product)));
  bands->weight_bytes = product.groups * product.panels.floats() * Index{sizeof(float)};
  lowering.add_banded_step(kernel, ProductStep(lowering, std::move(product)), *bands);
}

void lower_matmul(const Lowering& lowering) {
  const Value right = lowering.input(1);
  const View left = lowering.plan.dense_rows(lowering.input(0));
  const Shape batch = batch_of(lowering.group.shape());
  const Panels panels(lowering.kernels, left.shape().back(), right.shape().back());

  // If all the batches share one matrix, their rows make one tall product.
  Layout batches;
  if (batch_of(right.shape()).product() > 1) {
    batches = Layout::dense(batch_of(right.shape()) + Shape{panels.floats()})
                  .first(right.rank() - 2)
                  .broadcast_to(batch);
  }
  add_product(lowering, "matmul",
              {.left = left.buffer,
               .rows = over_batch(left.layout, batch).first(batch.size() + 1),
               .segments = {{0, panels.depth()}},
               .right = pack_matrices(lowering, right, panels),
               .panels = panels,
               .batches = batches});
}

}  // namespace bitmill::cpu
