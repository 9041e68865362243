#include <algorithm>

#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/reduction.h"
#include "ops/resize.h"
#include "rewrite/rule.h"

namespace bitmill {
namespace {

Value source_of(Value value) { return value.node().inputs[0]; }

/// Whether `x` is nearer to the inputs than `y` even after one more operator. Moving a layout
/// operator only in that direction keeps the rules from moving it back and forth.
bool is_well_before(Value x, Value y) { return x.node().depth + 1 < y.node().depth; }

/// Whether a transpose leaves every element in its place, because only length-one axes move.
bool moves_nothing(const Shape& shape, const Dims& order) {
  return Layout::dense(shape).pick(order).is_dense();
}

/// For an operator over `inputs`, one of which is a transpose: the order to take outside it.
/// The other inputs get the inverse transpose. That must cancel, fold, or at least move nearer to
/// the model's inputs than the one that it replaces.
std::optional<Dims> order_to_sink(const Values& inputs, Index rank) {
  for (const Value leader : inputs) {
    const auto* outer = made_by<Transpose>(leader);
    if (outer == nullptr || leader.rank() != rank) continue;
    const auto follows = [&](Value x) {
      const auto* own = made_by<Transpose>(x);
      return x.constant() || (own != nullptr && own->order == outer->order) ||
             moves_nothing(with_rank(x.shape(), rank), inverse(outer->order)) ||
             (own == nullptr && is_well_before(x, source_of(leader)));
    };
    if (std::ranges::all_of(inputs, follows)) return outer->order;
  }
  return std::nullopt;
}

/// transpose(rebuild(order)(inputs, each transposed back), order)
Value sink_transpose(Value y, auto&& rebuild) {
  const std::optional<Dims> order = order_to_sink(y.node().inputs, y.rank());
  if (!order) return {};
  Values inputs;
  for (const Value x : y.node().inputs) {
    const auto* own = made_by<Transpose>(x);
    if (own != nullptr && own->order == *order) {
      inputs.push_back(source_of(x));
    } else if (x.rank() == 0) {
      inputs.push_back(x);
    } else {
      inputs.push_back(transpose(reshape(x, with_rank(x.shape(), y.rank())), inverse(*order)));
    }
  }
  return transpose(make(rebuild(*order), inputs), *order);
}

/// A list, repeated over the last axes of `shape` that have `length` elements, if that is few.
Value repeated_to_length(Value list, const Shape& shape, Index length) {
  constexpr Index kMostElements = 4096;
  if (list.size() == 1 || list.size() != list.shape().back() || length > kMostElements) return list;
  for (Index axis = shape.size() - 1; axis-- > 0;) {
    if (shape.from(axis).product() == length && length > list.size()) {
      return broadcast(reshape(list, {list.size()}), shape.from(axis));
    }
  }
  return list;
}

/// f(reshape(x), c) = reshape(f(x, c')), if each other operand can broadcast over x's shape.
Value sink_reshape(Value y) {
  const Values& operands = y.node().inputs;
  const auto is_whole_reshape = [&](Value x) {
    return made_by<Reshape>(x) != nullptr && x.shape() == y.shape();
  };
  const Value leader = std::ranges::max(operands, {}, [](Value x) { return x.node().depth; });
  if (!is_whole_reshape(leader)) return {};
  const Shape& inner = source_of(leader).shape();

  Values inputs;
  for (Value x : operands) {
    if (is_whole_reshape(x) && source_of(x).shape() == inner) {
      inputs.push_back(source_of(x));
      continue;
    }
    if (!x.constant() && !is_well_before(x, source_of(leader))) return {};
    if (x.constant()) x = repeated_to_length(x, y.shape(), with_rank(inner, 1).back());
    std::optional<Layout> spread = Layout::dense(x.shape()).broadcast_to(y.shape()).reshaped(inner);
    if (!spread) return {};
    for (Index axis = 0; axis < inner.size(); ++axis) {
      if (spread->strides[axis] == 0) spread->shape[axis] = 1;
    }
    inputs.push_back(reshape(x, x.size() == 1 ? Shape{} : spread->shape));
  }
  return reshape(make(y.node().op, inputs), y.shape());
}

/// reshape(transpose(x)) = transpose(reshape(x)), if the reshape merges only axes that are
/// neighbours in x as well.
Value reshape_before_transpose(Value x, const Dims& order, const Shape& shape) {
  const std::optional<Layout> view = Layout::dense(x.shape()).pick(order).reshaped(shape);
  if (!view) return {};
  const Dims in_memory = view->memory_order();
  return transpose(reshape(x, shape.pick(in_memory)), inverse(in_memory));
}

/// f(broadcast(x), y) = broadcast(f(x, y)), and often f's own broadcasting is enough.
Value sink_broadcast(Value y) {
  Values operands = y.node().inputs;
  for (Value& x : operands) x = made_by<Broadcast>(x) != nullptr ? source_of(x) : x;
  return operands == y.node().inputs ? Value() : broadcast(make(y.node().op, operands), y.shape());
}

/// f(pad(x, c), d) = pad(f(x, d), f(c, d)) for scalars d. A quantized pad so becomes one of zeros.
Value sink_pad(const Match& match) {
  const Node& node = match.root().node();
  const auto padded =
      std::ranges::find_if(node.inputs, [](Value x) { return !x.constant() || x.size() != 1; });
  if (padded == node.inputs.end() || made_by<Pad>(*padded) == nullptr || match.uses(*padded) != 1 ||
      padded->shape() != match.root().shape() ||
      !std::all_of(padded + 1, node.inputs.end(),
                   [](Value x) { return x.constant() && x.size() == 1; })) {
    return {};
  }
  Values parts = padded->node().inputs;
  for (Value& part : parts) {
    Values operands = node.inputs;
    operands[padded - node.inputs.begin()] = part;
    part = make(node.op, operands);
  }
  return make(padded->node().op, parts);
}

}  // namespace

Rules layout_rules() {
  const Pattern x;
  const Pattern y;
  const Pattern z;
  const auto transposed = any<Transpose>(x);
  const auto transposed_twice = any<Transpose>(transposed);
  const auto reshaped = any<Reshape>(x);
  const auto then_reshaped = any<Reshape>(transposed);
  const auto then_reduced = any<Reduce>(transposed);
  const auto then_sliced = any<Slice>(transposed);
  const auto then_padded = any<Pad>(transposed, y);
  const auto then_gathered = any<Gather>(transposed, y);
  const auto then_resampled = any<Resample>(transposed, y, z);
  const Pattern concat = such_that([](Value value) { return made_by<Concat>(value) != nullptr; });

  // op(transpose(x)) = transpose(op(x)), for an operator whose axes have been renumbered.
  const auto sunk = [=](const Match& m, const Op& op, Values others = {}) {
    others.insert(others.begin(), m[x]);
    return transpose(make(op, others), m[transposed].order);
  };
  const auto source_axis = [=](const Match& m, Index axis) {
    return m[transposed].order[resolve_axis(axis, m[x].rank())];
  };

  return {
      rule("merge-reshapes", any<Reshape>(reshaped),
           [=](const Match& m) { return reshape(m[x], m.root().shape()); }),
      rule("merge-transposes", transposed_twice,
           [=](const Match& m) {
             return transpose(m[x], m[transposed].order.pick(m[transposed_twice].order));
           }),
      rule("transpose-as-reshape", transposed,
           [=](const Match& m) { return reshape(m[x], m.root().shape()); })
          .when([=](const Match& m) { return moves_nothing(m[x].shape(), m[transposed].order); }),
      rule("drop-lone-concat", any<Concat>(x), x),

      rule("sink-broadcast-past-pointwise", any_pointwise(), sink_broadcast),
      rule("sink-pad-past-pointwise", any_pointwise(), sink_pad),
      rule("sink-reshape-past-pointwise", any_pointwise(), sink_reshape),
      rule("sink-transpose-past-pointwise", any_pointwise(),
           [](const Match& m) {
             return sink_transpose(m.root(), [&](const Dims&) { return m.root().node().op; });
           }),
      rule("sink-transpose-past-concat", concat,
           [](const Match& m) {
             const Index axis = resolve_axis(made_by<Concat>(m.root())->axis, m.root().rank());
             return sink_transpose(m.root(),
                                   [&](const Dims& order) { return Concat{order[axis]}; });
           }),
      rule("sink-transpose-past-reshape", then_reshaped,
           [=](const Match& m) {
             return reshape_before_transpose(m[x], m[transposed].order, m.root().shape());
           }),
      rule("sink-transpose-past-reduce", then_reduced,
           [=](const Match& m) {
             const Dims axes = m[transposed].order.pick(m[then_reduced].axes);
             return sunk(m, Reduce{m[then_reduced].reducer, resolve_axes(axes, m[x].rank())});
           }),
      rule("sink-transpose-past-slice", then_sliced,
           [=](const Match& m) {
             Slice slice = m[then_sliced];
             slice.axis = source_axis(m, slice.axis);
             return sunk(m, slice);
           }),
      rule("sink-transpose-past-pad", then_padded,
           [=](const Match& m) {
             const Dims back = inverse(m[transposed].order);
             return sunk(m, Pad{m[then_padded].before.pick(back), m[then_padded].after.pick(back)},
                         {m[y]});
           }),
      rule("sink-transpose-past-gather", then_gathered,
           [=](const Match& m) {
             return sunk(m, Gather{source_axis(m, m[then_gathered].axis)}, {m[y]});
           })
          .when([=](const Match& m) { return m[y].rank() == 1; }),
      rule("sink-transpose-past-resample", then_resampled,
           [=](const Match& m) {
             return sunk(m, Resample{source_axis(m, m[then_resampled].axis)}, {m[y], m[z]});
           }),
  };
}

}  // namespace bitmill
