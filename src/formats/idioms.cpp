#include "formats/idioms.h"
#include "ops/selection.h"

namespace bitmill {

Value one_hot(Value indices, Value depth, Value on, Value off, Index axis) {
  const Value hot = equal(unsqueeze(as_index(indices), -1), up_to(as_index(depth)));
  return move_axis(where(hot, on, off), -1, axis);
}

Value reverse_sequences(Value x, Value lengths, Index batch_axis, Index time_axis) {
  const Value time = positions(x, time_axis);
  const Value length = gather(as_index(lengths), 0, positions(x, batch_axis));
  const Value source = where(less(time, length), length - 1 - time, time);
  return make(GatherElements{time_axis}, {x, filled(source, shape_of(x))});
}

Values top_k(Value x, Value count, Index axis, bool largest) {
  const Values top = x.graph().add(TopK{largest}, {move_axis(x, axis, -1), count});
  return {move_axis(top[0], -1, axis), move_axis(top[1], -1, axis)};
}

Values distinct(Value x, std::optional<Index> axis, bool sorted) {
  if (!axis) x = flattened(x);
  const Values found =
      x.graph().add(DistinctRows{sorted}, {make(Flatten{1}, {move_axis(x, axis.value_or(0), 0)})});
  return joined({gather(x, axis.value_or(0), found[0])}, found);
}

Value put(Value x, Value positions, Value updates) {
  return reshaped_to(
      make(ScatterElements{}, {flattened(x), flattened(positions), flattened(updates)}),
      shape_of(x));
}

}  // namespace bitmill
