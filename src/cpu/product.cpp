#include "cpu/product.h"

#include "cpu/epilogue.h"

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

std::vector<DepthBlock> cut_depth(const std::vector<Segment>& segments, Index depth,
                                  Index longest) {
  const Index most = round_up(Partition::at_most(depth, longest).longest(), 16);
  std::vector<DepthBlock> blocks(1);
  for (Segment rest : segments) {
    while (rest.length > 0) {
      const Index reached = blocks.back().depth.end;
      if (blocks.back().depth.size() == most) blocks.push_back({{}, {reached, reached}});
      const Index length = std::min(rest.length, most - blocks.back().depth.size());
      blocks.back().segments.push_back({rest.offset, length});
      blocks.back().depth.end += length;
      rest = {rest.offset + length * kWordBytes, rest.length - length};
    }
  }
  return blocks;
}

/// Compressed weights are expanded a block at a time. For a few rows, it stays in the L1 cache.
Index block_depth(const Product& product) {
  if (!product.compressed) return kBlockDepth;
  return product.left.shape().product() <= kShortRows ? 64 : CompressedPanels::kMostRows;
}

/// A task is a run of rows by a run of panels.
class ProductStep {
 public:
  ProductStep(const Lowering& lowering, Product product)
      : epilogue_(lowering, Epilogue::Tiles::by_channel,
                  {.tile_floats = kMaxRows * lowering.kernels.panel_width}),
        product_(std::move(product)),
        blocks_(cut_depth(product_.segments, product_.panels.depth(), block_depth(product_))),
        width_(lowering.group.shape().back()) {
    coalesce({&product_.left.layout, 1});
    const Index batches = product_.batches.shape.product();
    const Index rows = product_.left.shape().product() / batches;
    const Index panels = product_.groups * product_.panels.count();
    const Index floats = product_.groups * product_.panels.floats();
    const Index threads = lowering.plan.threads();

    streams_ = floats > kResidentFloats || product_.compressed;
    short_rows_ = std::min(
        kShortRows * lowering.kernels.panel_width / product_.panels.stride(0) / 24 * 24, kMaxRows);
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
    return Partition::at_most(rows, streams_ ? kMaxRows : short_rows_);
  }

  void compute(const Frame& frame, Index batch, Interval rows, Interval panel_run) const {
    std::array<const void*, kMaxRows> pointers;
    point_at_rows(frame, product_.left, rows, pointers.data());
    const Index right = product_.batches.offset_of(batch);
    for_each_row_piece(panel_run, product_.panels.count(), [&](Index group, Interval panels) {
      for (Index panel = panels.begin; panel < panels.end; ++panel) {
        multiply(frame, pointers.data(), rows, right, group, panel);
      }
    });
  }

  void multiply(const Frame& frame, const void* const* pointers, Interval rows, Index right,
                Index group, Index panel) const {
    const Panels& panels = product_.panels;
    const Interval columns = panels.columns(panel) + group * (width_ / product_.groups);
    const Index stride = panels.stride(panel);
    Matrix out = epilogue_.room(frame, rows.begin, columns);
    right += group * panels.floats() + panels.offset(panel);
    for (const DepthBlock& block : blocks_) {
      const bool is_first = &block == &blocks_.front();
      const bool is_last = &block == &blocks_.back();
      const Index floats = block.depth.size() * stride;
      const float* weights = product_.compressed
                                 ? product_.compressed->expand(frame, panel, block.depth)
                                 : frame.start(product_.right) + right + block.depth.begin * stride;
      const bool prefetches = !product_.compressed && (streams_ || rows.begin == 0);
      // The program follows the kernel a few rows at a time, while they are in the L1 cache.
      const auto runs =
          Partition::at_most(rows.size(), is_last && !epilogue_.empty() ? short_rows_ : kMaxRows);
      for (Index i = 0; i < runs.pieces; ++i) {
        const Interval part = runs[i];
        const Interval run = part + rows.begin;
        if (blocks_.size() == 1) out = epilogue_.room(frame, run.begin, columns);
        const bool finishes = product_.layer.is_integer() ? is_first : is_last;
        PanelProduct job{
            .rows = pointers + part.begin,
            .row_count = run.size(),
            .shift = group * product_.group_shift,
            .segments = block.segments.data(),
            .segment_count = std::ssize(block.segments),
            .panel = weights,
            .columns = columns.size(),
            .out = out.at(run.begin, columns.begin),
            .out_stride = out.row_stride,
            .resume = !is_first,
            .finish = finishes ? epilogue_.finish(frame, run.begin, columns.begin) : Finish{},
            .prefetch = prefetches ? share_of(floats, runs.pieces, i) + floats : Interval{},
        };
        if (is_first) product_.layer.centre(frame, weights + panels.depth() * stride, job.finish);
        product_.layer.dots().multiply(job);
        if (is_last) epilogue_.apply(frame, run, columns, out);
      }
    }
  }

  Epilogue epilogue_;
  Product product_;
  std::vector<DepthBlock> blocks_;
  Index width_;
  Partition rows_;    ///< Of one batch.
  Partition panels_;  ///< Through all the groups.
  Index tasks_ = 0;
  Index short_rows_ = 0;  ///< So many rows of a panel's results stay in the L1 cache.
  bool streams_ = false;
};

}  // namespace

void add_product(const Lowering& lowering, std::string_view kernel, Product product,
                 std::optional<Bands> bands) {
  if (!bands) return lowering.add_step(kernel, ProductStep(lowering, std::move(product)));
  bands->weight_bytes = product.groups * product.panels.floats() * Index{sizeof(float)};
  lowering.add_banded_step(kernel, ProductStep(lowering, std::move(product)), *bands);
}

void point_at_rows(const Frame& frame, const View& rows, Interval interval, const void** pointers) {
  const Index length = rows.shape().back();
  const Index step = rows.layout.strides.back() * size_of(rows.dtype);
  for_each_row_piece(interval, length, [&](Index line, Interval part) {
    const std::byte* start = frame.element(rows, rows.layout.offset_of(line * length));
    start += part.begin * step;
    for (const void** end = pointers + part.size(); pointers != end; start += step) {
      *pointers++ = start;
    }
  });
}

}  // namespace bitmill::cpu
