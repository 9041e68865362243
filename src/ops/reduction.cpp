#include "ops/reduction.h"

#include <array>

#include "core/dispatch.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

/// Calls `visit(first element, line number)` for each line along the split axis.
void for_each_line(const AxisSplit& split, auto&& visit) {
  for (Index outer = 0; outer < split.outer; ++outer) {
    for (Index inner = 0; inner < split.inner; ++inner) {
      visit(outer * split.extent * split.inner + inner, outer * split.inner + inner);
    }
  }
}

}  // namespace

std::string_view Reduce::label() const {
  constexpr std::array kLabels = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax",
                                  "ReduceMin"};
  return kLabels[static_cast<int>(reducer)];
}

TensorType Reduce::infer(Value x) const {
  require_number(x.dtype());
  TensorType type = x.type();
  for (const Index axis : axes) type.shape[axis] = 1;
  return type;
}

void Reduce::evaluate(const Tensor& x, const Tensor& y) const {
  const Layout whole = Layout::dense(x.shape());
  const Layout kept = whole.pick(other_axes(axes, x.rank()));
  Layout reduced = whole.pick(axes);
  coalesce({&reduced, 1});
  const Index count = reduced.shape.product();
  dispatch_number(x.dtype(), [&]<class T>(Tag<T>) {
    using Sum = Accumulator<T>;
    dispatch_reducer<T>(reducer, [&]<class F>(F, Sum start) {
      for (Index position = 0; T & result : y.values<T>()) {
        const T* first = x.data<T>() + kept.offset_of(position++);
        Sum sum = start;
        for (Index i = 0; i < count; ++i) sum = F::apply(sum, Sum{first[reduced.offset_of(i)]});
        if (reducer == Reducer::mean) sum = fn::Divide::apply(sum, static_cast<Sum>(count));
        result = static_cast<T>(sum);
      }
    });
  });
}

Value ReduceOver::expand(Value x, Value axes) const {
  const Index first = default_from < 0 ? resolve_axis(default_from, x.rank()) : default_from;
  const Dims along =
      to_axes(axes && axes.size() > 0 ? axes : Value(), x.rank(), Dims::range(first, x.rank()));
  const Value y = x.dtype() == DType::boolean
                      ? convert(reduce(reducer, convert(x, DType::u8), along), DType::boolean)
                      : reduce(reducer, x, along);
  return keep_axes ? y : reshape(y, x.shape().pick(other_axes(along, x.rank())));
}

TensorType ArgExtreme::infer(Value x) const {
  require_number(x.dtype());
  const Index along = resolve_axis(axis, x.rank());
  require(x.shape()[along] > 0, "axis {} of {} is empty", axis, x.shape());
  return {DType::i64, x.shape().with(along, 1)};
}

void ArgExtreme::evaluate(const Tensor& x, const Tensor& y) const {
  const AxisSplit split(x.shape(), resolve_axis(axis, x.rank()));
  dispatch_number(x.dtype(), [&]<class T>(Tag<T>) {
    for_each_line(split, [&](Index first, Index position) {
      const T* line = x.data<T>() + first;
      Index best = 0;
      for (Index i = 1; i < split.extent; ++i) {
        const T rival = line[i * split.inner];
        const T leader = line[best * split.inner];
        if (rival == leader ? last_on_tie : (largest ? rival > leader : rival < leader)) best = i;
      }
      y.data<Index>()[position] = best;
    });
  });
}

TensorType Accumulate::infer(Value x, Value axis) const {
  require_number(x.dtype());
  require(axis.dtype() == DType::i64, "the axis must be int64, not {}", axis.dtype());
  resolve_axis(to_integer(axis), x.rank());
  return x.type();
}

void Accumulate::evaluate(const Tensor& x, const Tensor& axis, const Tensor& y) const {
  const AxisSplit split(x.shape(), resolve_axis(*axis.data<Index>(), x.rank()));
  dispatch_number(x.dtype(), [&]<class T>(Tag<T>) {
    const T* terms = x.data<T>();
    T* sums = y.data<T>();
    dispatch_reducer<T>(reducer, [&]<class F>(F, Accumulator<T> start) {
      for_each_line(split, [&](Index first, Index /*position*/) {
        Accumulator<T> sum = start;
        for (Index i = 0; i < split.extent; ++i) {
          const Index at = first + (reverse ? split.extent - 1 - i : i) * split.inner;
          const Accumulator<T> before =
              std::exchange(sum, F::apply(sum, Accumulator<T>{terms[at]}));
          sums[at] = static_cast<T>(exclusive ? before : sum);
        }
      });
    });
  });
}

// Each round doubles how far back an element's sum reaches.
Value RunningLogSum::expand(Value x) const {
  const Index along = resolve_axis(axis, x.rank());
  const Index extent = x.shape()[along];
  for (Index reach = 1; reach < extent; reach *= 2) {
    const Value a = slice(x, along, 0, extent - reach);
    const Value b = slice(x, along, reach, extent - reach);
    const Value gap = where(equal(a, b), 0, absolute(a - b));
    x = make(Concat{along}, {slice(x, along, 0, reach), maximum(a, b) + softplus(-gap)});
  }
  return x;
}

Value reduce(Reducer reducer, Value x, const Dims& axes) {
  return axes.empty() ? x : make(Reduce{reducer, resolve_axes(axes, x.rank())}, {x});
}

}  // namespace bitmill
