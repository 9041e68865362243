// A run of cheap elementwise functions, each of the result before it. That stays in registers.
#pragma once

#include "cpu/kernels/simd.h"

namespace bitmill::cpu::BITMILL_TARGET {

inline constexpr int kLongBlock = kRegisters * 3 / 4;

/// Applies one link to the vectors from `column` on.
template <class F, int Count>
void apply_link(const Link& link, Index row, Index column, auto lanes, Vec (&x)[Count]) {
  const auto start = [&](const Operand& operand) {
    return operand.data + row * operand.row_stride;
  };
  const auto each = [&](auto&& function) {
    unroll<Count>([&](auto i) { x[i] = function(x[i], i * kLanes); });
  };
  if constexpr (F::arity == 1) {
    each([](Vec a, Index) { return F::apply(a); });
  } else if constexpr (F::arity == 3) {
    each([low = Vec(*start(link.others[0])), high = Vec(*start(link.others[1]))](Vec a, Index) {
      return F::apply(a, low, high);
    });
  } else {
    const auto with = [&](auto other) {
      if (link.is_second) return each([&](Vec a, Index i) { return F::apply(other(i), a); });
      each([&](Vec a, Index i) { return F::apply(a, other(i)); });
    };
    const float* other = start(link.others[0]);
    if (link.others[0].repeats) return with([number = Vec(*other)](Index) { return number; });
    with([&](Index i) { return lanes.load(other + column + i); });
  }
}

template <int Count, class... F>
void run_links(const Series& series, Index share, Index row, Index column, auto lanes,
               fn::List<F...> /*functions*/) {
  const float* first = series.first.data + row * series.first.row_stride + column;

  Vec x[Count];
  unroll<Count>([&](auto i) { x[i] = lanes.load(first + i * kLanes); });
  Interval unfetched = Interval{0, series.ahead.count > 0 ? Count * kLanes : 0} +
                       (row * series.out.columns + column);
  for (const Link* link = series.links; link != series.links + series.count; ++link) {
    if (unfetched.size() > 0) {  // A little with each link: a burst would stall.
      const Index floats = Count == kLongBlock ? share : Index{Count} * kLanes;
      fetch_ahead(series.ahead, unfetched.begin, floats);
      unfetched.begin += floats;
    }
    static_cast<void>(((link->function == fn::Linkable::index_of<F>() &&
                        (apply_link<F>(*link, row, column, lanes, x), true)) ||
                       ...));
  }
  float* const y = series.out.data + row * series.out.row_stride + column;
  unroll<Count>([&](auto i) { lanes.store(x[i], y + i * kLanes); });
}

[[gnu::flatten]] inline void run_series(const Series& shared) {
  const Series series = shared;
  const Index share = round_up(ceil_div(Index{kLongBlock} * kLanes, series.count), 16);
  for (Index row = 0; row < series.out.rows; ++row) {
    Index column = 0;
    const auto in_blocks_of = [&]<int Count>(std::integral_constant<int, Count>) {
      for (; column + Index{Count} * kLanes <= series.out.columns; column += Index{Count} * kLanes)
        run_links<Count>(series, share, row, column, AllLanes(), fn::Linkable{});
    };
    in_blocks_of(std::integral_constant<int, kLongBlock>{});
    in_blocks_of(std::integral_constant<int, kRegisters / 4>{});
    in_blocks_of(std::integral_constant<int, kRegisters / 8>{});
    for (; column < series.out.columns; column += kLanes)
      run_links<1>(series, share, row, column, FirstLanes(series.out.columns - column),
                   fn::Linkable{});
  }
}

}  // namespace bitmill::cpu::BITMILL_TARGET
