#include "cpu/epilogue.h"

#include <unordered_map>

#include "ops/codes.h"
#include "ops/notation.h"

namespace bitmill::cpu {
namespace {

/// A few temporaries of this size fit the L1 cache beside the tile.
constexpr Index kPieceFloats = 2304;
constexpr std::size_t kMostLinks = 32;

}  // namespace

class Epilogue::Compiler {
 public:
  Compiler(Epilogue& epilogue, const Lowering& lowering, Tiles tiles)
      : epilogue_(epilogue), lowering_(lowering), nodes_(lowering.group.epilogue) {
    if (lowering.group.root != nullptr) head_ = lowering.group.root->result();
    if (tiles == Tiles::by_channel) epilogue_.finishing_ = Finishing(lowering, nodes_, head_);
    if (head_) reads_left_[head_.id()] = 0;
    for (const Node* node : nodes_) reads_left_[node->first_id] = 0;
    for (const Node* node : nodes_) {
      for (const Value input : node->inputs) {
        if (is_inside(input)) ++reads_left_[input.id()];
      }
    }
    reads_ = reads_left_;
  }

  void compile(Tiles tiles, const Passing& passing) {
    if (passing.handed) add_handed_slot(passing.handed);
    for (const Value output : lowering_.group.outputs) {
      add_slot(output, lowering_.plan.allocate(output));
    }
    if (head_) place_head(passing.tile_floats);
    for (Node* node : nodes_) emit(*node);
    if (tiles == Tiles::flat) find_streams();
    split_into_rows(tiles);
    link();
    epilogue_.piece_floats_ = std::ranges::count(epilogue_.program_, -1, &Instruction::linked) > 1
                                  ? kPieceFloats
                                  : lowering_.group.shape().product();
    epilogue_.scratch_ =
        lowering_.plan.reserve_scratch(temporaries_ * kPieceFloats * Index{sizeof(float)});
  }

 private:
  bool is_inside(Value value) const { return reads_left_.contains(value.id()); }

  /// Unless it is an output itself, the head borrows the place that the last node overwrites.
  void place_head(Index tile_floats) {
    const bool is_output = slot_of_.contains(head_.id());
    const Value owner = is_output ? head_ : nodes_.back()->result();
    const bool can_borrow = size_of(owner.dtype()) == size_of(head_.dtype());

    epilogue_.has_tile_ =
        tile_floats > 0 && (is_integer_layer(lowering_.group.root->op) || !can_borrow);
    if (epilogue_.has_tile_) {
      epilogue_.tile_ = lowering_.plan.reserve_scratch(tile_floats * kWordBytes);
    }
    if (epilogue_.has_tile_ && !is_output && !is_code(head_.dtype())) {
      add_handed_slot(head_);
    } else if (can_borrow) {
      slot_of_[head_.id()] = slot_of_.at(owner.id());
    } else {
      add_slot(head_, lowering_.plan.temporary(head_.type()));
    }
    epilogue_.target_ = epilogue_.slots_[slot_of_[head_.id()]].buffer;
    epilogue_.target_bytes_ = size_of(head_.dtype());
  }

  void add_handed_slot(Value value) {
    add_slot(value, {Slot::kHanded, value.dtype(), Layout::dense(value.shape())});
  }

  int add_slot(Value value, const View& view) {
    epilogue_.slots_.push_back({view.buffer, view.layout.broadcast_to(lowering_.group.shape()),
                                false, size_of(view.dtype)});
    return slot_of_[value.id()] = static_cast<int>(epilogue_.slots_.size()) - 1;
  }

  int slot_to_read(Value value) {
    if (const auto known = slot_of_.find(value.id()); known != slot_of_.end()) return known->second;
    // What counts is the step along the last axis that has one.
    const View view = lowering_.plan.view(value);
    std::array layouts = {view.layout.broadcast_to(lowering_.group.shape())};
    coalesce(layouts);
    const Index step = layouts[0].strides.back();
    return add_slot(value, step == 0 || step == 1 ? view : lowering_.plan.dense(value));
  }

  int slot_to_write(Value value) {
    if (const auto known = slot_of_.find(value.id()); known != slot_of_.end()) return known->second;
    if (free_.empty()) {
      free_.push_back(static_cast<int>(epilogue_.slots_.size()));
      epilogue_.slots_.push_back({Slot::kTemporary, {{}, {}, temporaries_++ * kPieceFloats}});
    }
    slot_of_[value.id()] = free_.back();
    free_.pop_back();
    return slot_of_[value.id()];
  }

  void emit(Node& node) {
    Instruction instruction{lanes::function_of(node), node.op, 0, {}, 0};
    for (const Value input : node.inputs) {
      const int slot = instruction.operands[instruction.arity++] = slot_to_read(input);
      const bool last_read = is_inside(input) && --reads_left_[input.id()] == 0;
      if (last_read && epilogue_.slots_[slot].buffer == Slot::kTemporary) free_.push_back(slot);
    }
    instruction.result = slot_to_write(node.result());
    epilogue_.program_.push_back(instruction);
  }

  /// A piece's first instruction would otherwise wait for memory, and the rest leave it idle.
  void find_streams() {
    constexpr Index kLeastFloats = Index{1} << 19;
    for (int i = 0; const Slot& slot : epilogue_.slots_) {
      const bool streams = slot.buffer >= 0 && slot.buffer != epilogue_.target_ &&
                           slot.bytes == kWordBytes && slot.rows.is_dense() &&
                           slot.rows.shape.product() >= kLeastFloats;
      if (streams && epilogue_.streams_.size() < Streams().starts.size()) {
        epilogue_.streams_.push_back(i);
      }
      ++i;
    }
    const auto& program = epilogue_.program_;
    const auto costly = std::ranges::find_if(program, [](const Instruction& i) {
      return i.function.map >= lanes::kFunction<fn::Sqrt>.map;
    });
    epilogue_.slowest_ = costly == program.end() ? 0 : costly - program.begin();
  }

  bool is_linkable(const Instruction& instruction, int through) const {
    const auto repeats = [&](int operand) {
      return epilogue_.slots_[instruction.operands[operand]].repeats;
    };
    const lanes::Function& function = instruction.function;
    return function.link >= 0 && instruction.can_enter_at(through) &&
           (instruction.arity < 3 || function.map < 0 || (repeats(1) && repeats(2)));
  }

  void link() {
    std::vector<Instruction>& program = epilogue_.program_;
    for (std::size_t i = 1, length = 1; i < program.size(); ++i, ++length) {
      const Value before = nodes_[i - 1]->result();
      const Values& inputs = nodes_[i]->inputs;
      const auto through = static_cast<int>(std::ranges::find(inputs, before) - inputs.begin());
      const bool is_only_reader =
          reads_.at(before.id()) == 1 && through < program[i].arity &&
          epilogue_.slots_[program[i - 1].result].buffer == Slot::kTemporary;
      const bool can_follow = program[i - 1].linked >= 0 ||
                              is_linkable(program[i - 1], epilogue_.entry_of(program[i - 1]));
      if (is_only_reader && can_follow && length < kMostLinks && is_linkable(program[i], through)) {
        program[i].linked = through;
      } else {
        length = 0;
      }
    }
  }

  /// Turns each slot's layout over the group's shape into one over rows.
  void split_into_rows(Tiles tiles) {
    std::vector<Slot*> stored;
    std::vector<Layout> layouts;
    for (Slot& slot : epilogue_.slots_) {
      if (slot.buffer == Slot::kTemporary) continue;
      stored.push_back(&slot);
      layouts.push_back(slot.rows);
    }
    if (tiles == Tiles::flat) coalesce(layouts);
    epilogue_.columns_ = layouts[0].shape.back();
    for (std::size_t i = 0; i < stored.size(); ++i) {
      stored[i]->repeats = layouts[i].strides.back() == 0 && epilogue_.columns_ > 1;
      layouts[i] = layouts[i].first(layouts[i].rank() - 1);
    }
    coalesce(layouts);
    epilogue_.run_of_rows_ = layouts[0].shape.back();
    for (std::size_t i = 0; i < stored.size(); ++i) stored[i]->rows = layouts[i];
  }

  Epilogue& epilogue_;
  const Lowering& lowering_;
  std::vector<Node*> nodes_;  ///< Those left for the program.
  Value head_;                ///< What the root's kernel writes.
  std::unordered_map<int, int> reads_;
  std::unordered_map<int, int> reads_left_;
  std::unordered_map<int, int> slot_of_;
  std::vector<int> free_;
  Index temporaries_ = 0;
};

Epilogue::Epilogue(const Lowering& lowering, Tiles tiles, const Passing& passing)
    : kernels_(&lowering.kernels) {
  Compiler(*this, lowering, tiles).compile(tiles, passing);
}

Matrix Epilogue::room(const Frame& frame, Index row, Interval columns) const {
  if (!has_tile_) return {frame.buffers[target_], columns_, target_bytes_};
  const Index stride = round_up(columns.size(), kernels_->lanes);
  return {frame.scratch + tile_ - (row * stride + columns.begin) * kWordBytes, stride};
}

Requantization Epilogue::requantization(const Frame& frame, Interval rows, Interval columns,
                                        const Matrix& handed) const {
  const Index position = rows.begin * columns_ + columns.begin;
  Requantization job{
      handed.at(rows.begin, columns.begin),          handed.row_stride, rows.size(), columns.size(),
      frame.start<std::uint8_t>(target_) + position, columns_};
  finishing_.describe(frame, position, columns.begin, job);
  return job;
}

void Epilogue::apply(const Frame& frame, Interval rows, Interval columns,
                     const Matrix& handed) const {
  if (finishing_.requantizes()) {
    kernels_->requantize(requantization(frame, rows, columns, handed));
  } else if (has_tile_ && target_ >= 0) {
    kernels_->copy(handed.at(rows.begin, columns.begin), {handed.row_stride, 1},
                   target(frame) + rows.begin * columns_ + columns.begin, {columns_, 1},
                   rows.size(), columns.size());
  }
  run_program(frame, rows, columns, handed);
}

void Epilogue::run_program(const Frame& frame, Interval rows, Interval columns,
                           const Matrix& handed) const {
  if (program_.empty()) return;
  const Index width = std::min(columns.size(), piece_floats_);
  const Index height = piece_floats_ / width;
  for (Index row = rows.begin; row < rows.end;) {
    const Index end = std::min({row + height, rows.end, round_up(row + 1, run_of_rows_)});
    for (Index column = columns.begin; column < columns.end; column += width) {
      run_piece(frame, {row, end}, {column, std::min(column + width, columns.end)}, handed);
    }
    row = end;
  }
}

void Epilogue::apply(const Frame& frame, Interval positions, float* room) const {
  if (empty()) return;
  for (Index at = positions.begin; at < positions.end;) {
    const Index row = at / columns_;
    const Index column = at - row * columns_;
    const Index width = std::min(columns_ - column, positions.end - at);
    const Index height = width == columns_ ? (positions.end - at) / columns_ : 1;
    apply(frame, {row, row + height}, {column, column + width},
          {reinterpret_cast<std::byte*>(room == nullptr ? nullptr : room - positions.begin),
           columns_});
    at += width * height;
  }
}

void Epilogue::run_piece(const Frame& frame, Interval rows, Interval columns,
                         const Matrix& handed) const {
  const auto locate = [&](const Slot& slot) {
    if (slot.buffer == Slot::kTemporary) {
      return std::pair(frame.scratch_at(scratch_) + slot.rows.offset, columns.size());
    }
    if (slot.buffer == Slot::kHanded) {
      return std::pair(handed.at(rows.begin, columns.begin), handed.row_stride);
    }
    const Index offset = slot.rows.offset_of(rows.begin) + (slot.repeats ? 0 : columns.begin);
    return std::pair(reinterpret_cast<float*>(frame.buffers[slot.buffer] + offset * slot.bytes),
                     slot.rows.strides.back());
  };
  Streams ahead;
  for (const int slot : streams_) {
    ahead.starts[ahead.count++] = locate(slots_[slot]).first + kPieceFloats;
  }
  std::array<Operand, 3 * kMostLinks> operands;
  for (auto first = program_.begin(), last = first; first != program_.end(); first = ++last) {
    while (last + 1 != program_.end() && last[1].linked >= 0) ++last;
    std::size_t count = 0;
    for (const Instruction& instruction : std::span(first, last + 1)) {
      for (int i = 0; i < instruction.arity; ++i) {
        if (i == instruction.linked) continue;
        const Slot& slot = slots_[instruction.operands[i]];
        const auto [data, row_stride] = locate(slot);
        operands[count++] = {data, row_stride, slot.repeats};
      }
    }
    const auto [data, row_stride] = locate(slots_[last->result]);
    run({first, last + 1}, std::span(operands).first(count),
        {data, row_stride, rows.size(), columns.size()},
        first == program_.begin() + slowest_ ? ahead : Streams());
  }
}

void Epilogue::run(std::span<const Instruction> series, std::span<Operand> operands, Tile out,
                   const Streams& ahead) const {
  // Rows that lie end to end run as one, which matters when they are shorter than a vector.
  const auto is_seamless = [&](const Operand& x) {
    return x.row_stride == (x.repeats ? 0 : out.columns);
  };
  if (is_seamless(out.operand()) && std::ranges::all_of(operands, is_seamless)) {
    out = {out.data, 0, 1, out.rows * out.columns};
  }
  const int map = series[0].function.map;
  if (series.size() == 1 && map >= 0) return kernels_->map[map](operands.data(), out, ahead);

  std::swap(operands[0], operands[entry_of(series[0])]);
  std::array<Link, kMostLinks> links;
  Index count = 0;
  const Operand* next = &operands[1];
  for (const Instruction& instruction : series) {
    if (instruction.function == lanes::kFunction<lanes::Keep>) continue;
    const auto* lookup = instruction.op.as<Lookup>();
    Link& link =
        links[count++] = {instruction.function.link,
                          entry_of(instruction) == 1 && instruction.function.enters_either_way,
                          {},
                          lookup == nullptr ? nullptr : lookup->table.data()};
    for (int k = 1; k < instruction.arity; ++k) link.others[k - 1] = *next++;
  }
  kernels_->run_series({operands[0], links.data(), count, out, ahead,
                        slots_[series[0].operands[0]].bytes, slots_[series.back().result].bytes});
}

namespace {

/// A group without a root.
class ElementwiseStep {
 public:
  explicit ElementwiseStep(const Lowering& lowering)
      : epilogue_(lowering, Epilogue::Tiles::flat),
        size_(lowering.group.shape().product()),
        pixel_(with_rank(lowering.group.shape(), 1).back()),
        lines_(Partition::by_floats(ceil_div(size_, kLine), kLine)) {}

  Index tasks() const { return lines_.pieces; }

  void operator()(const Frame& frame, Index task) const {
    epilogue_.apply(frame, {lines_[task].begin * kLine, std::min(lines_[task].end * kLine, size_)});
  }

  void run_pixels(const Frame& frame, Interval pixels) const {
    epilogue_.apply(frame, {pixels.begin * pixel_, pixels.end * pixel_});
  }

 private:
  /// Tasks start on cache lines, so that two threads never write to the same one.
  static constexpr Index kLine = kCacheLine;

  Epilogue epilogue_;
  Index size_;
  Index pixel_;
  Partition lines_;
};

}  // namespace

void lower_elementwise(const Lowering& lowering) {
  lowering.add_banded_step("elementwise", ElementwiseStep(lowering), {});
}

}  // namespace bitmill::cpu
