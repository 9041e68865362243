#include "cpu/bit_layer.h"

#include <bit>
#include <cstring>

#include "cpu/bit_coding.h"
#include "cpu/epilogue.h"
#include "cpu/product.h"

namespace bitmill::cpu {
namespace {

/// The most rows of a task, and the bytes of weights that they all pass before the next.
constexpr Index kRows = 48;
constexpr Index kBlockBytes = 20 << 10;

/// Writes the input with its padding, as places of rows in the tables.
class Packer {
 public:
  Packer(const Lowering& lowering, const BitCoding& coding)
      : bits_(lowering.kernels.bits),
        coding_(coding),
        from_(lowering.plan.with_slack(lowering.plan.dense(lowering.input(0)))),
        to_(lowering.plan.temporary(
            {DType::u16, coding.padded + Shape{coding.groups * coding.group_stride()}})),
        padding_(coding.padding()) {}

  const View& from() const { return from_; }
  const View& to() const { return to_; }

  void run(const Frame& frame, Interval pixels) const {
    for_each_row_piece(pixels, coding_.padded.back(),
                       [&](Index line, Interval part) { run_line(frame, line, part); });
  }

 private:
  void run_line(const Frame& frame, Index line, Interval part) const {
    const Geometry& geometry = coding_.geometry;
    const Index last = geometry.rank() - 1;
    const Dims index = index_at(line, coding_.padded.first(last + 1));
    Index source = index[0];
    Interval inside{std::clamp(geometry.before[last], part.begin, part.end),
                    std::clamp(geometry.before[last] + geometry.input[last], part.begin, part.end)};
    for (Index axis = 0; axis < last; ++axis) {
      const Index at = index[axis + 1] - geometry.before[axis];
      if (at < 0 || at >= geometry.input[axis]) inside = {part.end, part.end};
      source = source * geometry.input[axis] + at;
    }
    const Index first = source * geometry.input[last] + inside.begin - geometry.before[last];
    const Index stride = to_.shape().back();
    std::uint16_t* out = frame.at<std::uint16_t>(to_) + line * coding_.padded.back() * stride;
    for (Index group = 0; group < coding_.groups; ++group, out += coding_.group_stride()) {
      for (const Interval border : {Interval{part.begin, inside.begin}, {inside.end, part.end}}) {
        for (Index x = border.begin; x < border.end; ++x) {
          std::ranges::copy(padding_, out + x * stride);
        }
      }
      if (inside.size() == 0) continue;
      bits_.pack(
          {frame.at<std::uint8_t>(from_) + (first * coding_.groups + group) * coding_.channels,
           coding_.x.back(), inside.size(), coding_.channels, coding_.levels.x.low,
           coding_.levels.x.step, coding_.planes, out + inside.begin * stride, stride});
    }
  }

  Bits bits_;
  BitCoding coding_;
  View from_;
  View to_;
  std::vector<std::uint16_t> padding_;
};

/// A task is a run of rows by one panel. A panel is [steps][filters] bytes, and then a word for
/// each filter.
class BitStep {
 public:
  BitStep(const Lowering& lowering, const BitCoding& coding, const View& x)
      : bits_(lowering.kernels.bits),
        coding_(coding),
        tables_(coding.tables()),
        width_(
            round_up(Partition::at_most(coding.filters, bits_.width * bits_.most_vectors).longest(),
                     bits_.width)),
        panels_(ceil_div(coding.filters, width_)),
        epilogue_(lowering, Epilogue::Tiles::by_channel, {.tile_floats = kRows * width_}),
        sums_(lowering.plan.reserve_scratch((kRows + 8) * width_ * 2)),
        offsets_(lowering.plan.reserve_scratch((width_ + lowering.kernels.lanes) * kWordBytes)) {
    find_rows(x);
    const Index together = pixel_stride_ > 0 ? 3 : 1;
    steps_per_byte_ = 255 / coding.largest_entry() / together * together;
    steps_per_block_ = std::max<Index>(kBlockBytes / width_ / steps_per_byte_, 1) * steps_per_byte_;
    steps_per_half_ = 32767 / coding.largest_entry() / together * together;
    compares_halves_ = lowering.input(4) && lowering.input(4).shape()[0] <= 2 + 15 &&
                       coding.steps() <= steps_per_half_;
    weights_ = lowering.plan.packed(
        lowering.input(1),
        fmt::format("bits/{}/{}/{}/{}/{}/{}/{}", coding.is_convolution, coding.groups,
                    coding.planes, coding.x_zero - coding.levels.x.low, coding.levels.x.step,
                    coding.weights_zero, coding.passes),
        weight_bytes() / kWordBytes, [&](const void* codes, float* packed) {
          pack_weights(lowering, static_cast<const std::uint8_t*>(codes),
                       reinterpret_cast<std::uint8_t*>(packed));
        });
  }

  Index tasks() const { return runs_ * all_panels(); }
  Index weight_bytes() const { return all_panels() * panel_bytes(); }

  /// Small weights stay in the cache while the rows pass, and large ones do not.
  void operator()(const Frame& frame, Index task) const {
    const bool by_panel = weight_bytes() > 256 << 10;
    const Index first = (by_panel ? task % runs_ : task / all_panels()) * kRows;
    compute(frame, {first, std::min(first + kRows, rows_.shape().product())},
            by_panel ? task / runs_ : task % all_panels());
  }

  void run_pixels(const Frame& frame, Interval rows) const {
    for (Index first = rows.begin; first < rows.end; first += kRows) {
      for (Index panel = 0; panel < all_panels(); ++panel) {
        compute(frame, {first, std::min(first + kRows, rows.end)}, panel);
      }
    }
  }

 private:
  /// What one lookup is for.
  struct Step {
    Index pass;
    Index tap;
    Index chunk;
  };

  /// Steps go along the window's last axis first, and then through the chunks.
  Step step_at(Index step) const {
    const Shape& kernel = coding_.geometry.kernel;
    const Dims at = index_at(
        step, {coding_.passes, kernel.product() / kernel.back(), coding_.chunks, kernel.back()});
    return {at[0], at[1] * kernel.back() + at[3], at[2]};
  }

  Index all_panels() const { return coding_.groups * panels_; }
  Index panel_bytes() const { return (coding_.steps() + kWordBytes) * width_; }

  Interval columns_of(Index panel) const {
    const Index first = panel % panels_ * width_;
    return Interval{first, std::min(first + width_, coding_.filters)} +
           panel / panels_ * coding_.filters;
  }

  void find_rows(const View& x) {
    const Geometry& geometry = coding_.geometry;
    Layout windows = x.layout.first(geometry.rank() + 1);
    Dims tap_strides = geometry.dilations;
    for (Index axis = 0; axis < geometry.rank(); ++axis) {
      tap_strides[axis] *= windows.strides[axis + 1];
      windows = windows.sliced(axis + 1, 0, geometry.output[axis], geometry.strides[axis]);
    }
    for (Index step = 0; step < coding_.steps(); ++step) {
      const Step part = step_at(step);
      places_.push_back(dot(index_at(part.tap, geometry.kernel), tap_strides) +
                        coding_.place(part.chunk));
    }
    const bool can_slide = geometry.kernel.back() == 3 && geometry.strides.back() == 1 &&
                           geometry.dilations.back() == 1;
    if (can_slide && 3 * coding_.largest_entry() <= 255 && width_ <= 2 * bits_.width) {
      pixel_stride_ = x.shape().back();
    }
    coalesce({&windows, 1});
    rows_ = x.with(windows);
    runs_ = ceil_div(windows.shape.product(), kRows);
  }

  void pack_weights(const Lowering& lowering, const std::uint8_t* codes,
                    std::uint8_t* packed) const {
    const Layout layout = Layout::dense(lowering.input(1).shape());
    const Tensor matrix = coding_.is_convolution ? codes_by_tap(lowering.kernels, codes, layout)
                                                 : Tensor({DType::u8, layout.shape}, codes);
    std::memset(packed, 0, weight_bytes());
    for (Index panel = 0; panel < all_panels(); ++panel) {
      pack_panel(matrix.data<std::uint8_t>(), columns_of(panel), packed + panel * panel_bytes());
    }
  }

  void pack_panel(const std::uint8_t* matrix, Interval columns, std::uint8_t* packed) const {
    std::vector<std::int32_t> negatives(width_);
    std::vector<std::uint8_t> chunk(width_);
    for (Index step = 0; step < coding_.steps(); ++step, packed += width_) {
      const Step part = step_at(step);
      // A weight of zero is 1 in the first pass and -1 in the second.
      const Index least = coding_.weights_zero + part.pass;
      const Index first = part.chunk * coding_.chunk;
      std::ranges::fill(chunk, (1 << coding_.chunk) - 1);
      for (Index c = first; c < std::min(first + coding_.chunk, coding_.channels); ++c) {
        const std::uint8_t* row =
            matrix + (part.tap * coding_.channels + c) * coding_.groups * coding_.filters +
            columns.begin;
        for (Index f = 0; f < columns.size(); ++f) {
          chunk[f] -= static_cast<int>(row[f] < least) << (c - first);
        }
      }
      for (Index f = 0; f < columns.size(); ++f) {
        const Index lane = f & (bits_.width - 1);
        packed[f + lane + (2 * lane < bits_.width ? 0 : 1 - bits_.width)] = chunk[f];
        negatives[f] += static_cast<std::int32_t>(coding_.chunk) - std::popcount(chunk[f]);
      }
    }
    const Index count = coding_.passes * coding_.geometry.kernel.product() * coding_.channels;
    const Levels& x = coding_.levels.x;
    for (std::int32_t& word : negatives) {
      word = static_cast<std::int32_t>((x.low - coding_.x_zero) * (count - 2 * Index{word}) -
                                       x.step * coding_.top() * word);
    }
    std::memcpy(packed, negatives.data(), width_ * kWordBytes);
  }

  /// What is added to each filter's sum of entries.
  const float* offsets_of(const Frame& frame, const std::uint8_t* weights, Interval columns) const {
    const std::uint8_t* own = weights + coding_.steps() * width_;
    const auto* bias =
        reinterpret_cast<const std::int32_t*>(epilogue_.finish(frame, 0, columns.begin).bias);
    auto* const offsets = frame.scratch_at<std::int32_t>(offsets_);
    std::memcpy(offsets, own, width_ * kWordBytes);
    for (Index f = 0; bias != nullptr && f < columns.size(); ++f) {
      offsets[f] += bias[f] * static_cast<std::int32_t>(coding_.passes);
    }
    return frame.scratch_at(offsets_);
  }

  void compute(const Frame& frame, Interval rows, Index panel) const {
    std::array<const void*, kRows> pointers;
    point_at_rows(frame, rows_, rows, pointers.data());
    const Interval columns = columns_of(panel);
    const std::uint8_t* weights =
        frame.start<std::uint8_t>(weights_.buffer) + panel * panel_bytes();
    const Matrix out = epilogue_.room(frame, rows.begin, columns);
    auto* const sums = frame.scratch_at<std::int16_t>(sums_);
    const Index steps = std::ssize(places_);
    for (Index first = 0; first < steps; first += steps_per_half_) {
      const Index end = std::min(first + steps_per_half_, steps);
      std::memset(sums, 0, rows.size() * width_ * 2);
      for (Index step = first; step < end; step += steps_per_block_) {
        bits_.multiply({pointers.data(), rows.size(), panel / panels_ * coding_.group_stride(),
                        places_.data() + step, std::min(steps_per_block_, end - step),
                        steps_per_byte_, coding_.planes, pixel_stride_, tables_,
                        weights + step * width_, width_ / bits_.width, steps_per_block_ * width_,
                        sums});
      }
      const BitWidening widening{sums,
                                 width_,
                                 rows.size(),
                                 columns.size(),
                                 first == 0 ? offsets_of(frame, weights, columns) : nullptr,
                                 coding_.levels.x.step > coding_.scale ? 1 : 0,
                                 end == steps && coding_.passes == 2 ? 1 : 0,
                                 out.at(rows.begin, columns.begin),
                                 out.row_stride};
      if (compares_halves_) {
        bits_.compare(widening, epilogue_.requantization(frame, rows, columns, out));
        return epilogue_.run_program(frame, rows, columns, out);
      }
      bits_.widen(widening);
    }
    epilogue_.apply(frame, rows, columns, out);
  }

  Bits bits_;
  BitCoding coding_;
  const std::uint8_t* tables_;
  Index width_;   ///< Of a panel, in filters.
  Index panels_;  ///< Of one group.
  Epilogue epilogue_;
  Index sums_;  ///< These two are in scratch.
  Index offsets_;
  std::vector<Index> places_;  ///< For each step, its chunk in a window.
  Index pixel_stride_ = 0;
  View rows_;
  Index runs_ = 0;
  Index steps_per_byte_;
  Index steps_per_block_;
  Index steps_per_half_;
  bool compares_halves_;
  View weights_;
};

View add_packing(const Lowering& lowering, const BitCoding& coding) {
  PlanBuilder& plan = lowering.plan;
  const auto packer = std::make_shared<const Packer>(lowering, coding);
  const auto runs = Partition::by_floats(coding.padded.product(), ceil_div(coding.x.back(), 4));
  plan.add_helper("pack-bits", packer->from(), packer->to(), runs.pieces,
                  [=](const Frame& frame, Index task) { packer->run(frame, runs[task]); });
  if (!coding.is_convolution) return packer->to();
  const auto run = [packer, row = coding.padded.from(2).product()](const Frame& frame,
                                                                   Interval rows) {
    packer->run(frame, {rows.begin * row, rows.end * row});
  };
  plan.offer_bands({.run = run,
                    .samples = coding.padded[0],
                    .rows = coding.padded[1],
                    .output = packer->to().buffer,
                    .input = plan.unshared_buffer(lowering.input(0)),
                    .before = coding.geometry.before[0]});
  return packer->to();
}

}  // namespace

bool lower_to_bits(const Lowering& lowering) {
  const BitCoding coding(lowering);
  if (coding.levels.x.count == 0 && coding.levels.weights.count == 0) return false;
  if (!coding.obstacle.empty()) {
    lowering.plan.describe_step({}, fmt::format("no bit kernel: {}", coding.obstacle));
    return false;
  }
  const View x = add_packing(lowering, coding);
  BitStep step(lowering, coding, x);
  lowering.plan.describe_step(fmt::format("w{}a{}", coding.passes, coding.planes), {});
  const Bands bands{.input = x.buffer,
                    .stride = coding.geometry.strides[0],
                    .span = coding.geometry.span(0),
                    .weight_bytes = step.weight_bytes()};
  coding.is_convolution ? lowering.add_banded_step("bit-convolution", std::move(step), bands)
                        : lowering.add_step("bit-matmul", std::move(step));
  return true;
}

}  // namespace bitmill::cpu
