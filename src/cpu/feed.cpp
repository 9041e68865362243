#include "cpu/feed.h"

namespace bitmill::cpu {

Feed::Feed(const Lowering& lowering) {
  const Value x = lowering.input(0);
  const Group* prologue = lowering.group.prologue.get();
  const bool is_stored = prologue == nullptr || std::ranges::count(prologue->outputs, x) > 0;
  if (prologue != nullptr) {
    prologue_.emplace(Lowering{*prologue, lowering.plan, lowering.kernels}, Epilogue::Tiles::flat,
                      Epilogue::Passing{is_stored ? Value() : x});
  }
  if (is_stored) stored_ = lowering.plan.dense(x);
}

const float* Feed::fetch(const Frame& frame, Interval positions, float* room) const {
  if (prologue_) prologue_->apply(frame, positions, room);
  return stored_.buffer < 0 ? room : frame.at(stored_) + positions.begin;
}

Operand Feed::fetch(const Frame& frame, Index width, Interval rows, Interval columns,
                    float* room) const {
  if (columns.size() == width) {
    return {fetch(frame, {rows.begin * width, rows.end * width}, room), width};
  }
  for (Index r = 0; prologue_ && r < rows.size(); ++r) {
    fetch(frame, columns + (rows.begin + r) * width, room + r * columns.size());
  }
  if (stored_.buffer < 0) return {room, columns.size()};
  return {frame.at(stored_) + rows.begin * width + columns.begin, width};
}

}  // namespace bitmill::cpu
