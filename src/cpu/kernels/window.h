// Windows that keep channels apart: depthwise convolution and pooling. Vectors run across channels,
// and taps that fall in the padding are skipped.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// Any window, one output at a time. `take(sum, input, weight loader)` adds one tap, and
/// `give(sum, x, channel, lanes)` stores a result.
template <class Element>
void slide_any(const WindowRow& row, float start, auto&& take, auto&& give) {
  for (Index x = row.outputs.begin; x < row.outputs.end; ++x) {
    const Index left = x * row.stride - row.before;
    Interval taps{0, row.kernel};
    while (taps.size() > 0 && left + taps.begin * row.dilation < 0) ++taps.begin;
    while (taps.size() > 0 && left + (taps.end - 1) * row.dilation >= row.width) --taps.end;

    for_each_vector(row.count, [&](Index c, auto lanes) {
      Vec sum = start;
      for (Index l = 0; l < row.line_count; ++l) {
        const WindowRow::Line line = row.lines[l];
        for (Index tap = taps.begin; tap < taps.end; ++tap) {
          const Vec input = load_lanes(static_cast<const Element*>(line.input) +
                                           (left + tap * row.dilation) * row.channels + c,
                                       lanes);
          sum = take(sum, input, [&] { return lanes.load(line.weights + tap * row.channels + c); });
        }
      }
      give(sum, x, c, lanes);
    });
  }
}

inline void slide_floats(const WindowRow& shared, float start, auto&& take) {
  const WindowRow row = shared;
  slide_any<float>(row, start, take, [&](Vec sum, Index x, Index c, auto lanes) {
    if (row.divisors != nullptr) sum = sum / Vec(row.divisors[x] * row.line_divisor);
    finish_and_store(row.finish, row.out,
                     [&](auto&& body) { body(sum, lanes, c, x * row.out_stride + c); });
  });
}

/// Outputs that the common depthwise windows compute at once, sharing each load among them.
inline constexpr int kOutputs = 8;
template <int Kernel, int Stride>
inline constexpr int kInputs = (kOutputs - 1) * Stride + Kernel;

/// One vector of channels from `c` on, for the outputs from `x` on. The bits of the two masks say
/// which input and output pixels exist.
template <int Kernel, int Stride>
void depthwise_vector(const WindowRow& row, Index x, Index c, auto lanes, unsigned inputs,
                      unsigned outputs) {
  const Index channels = row.channels;
  Vec sums[kOutputs];
  unroll<kOutputs>([&](auto o) { sums[o] = 0.F; });
  for (Index l = 0; l < row.line_count; ++l) {
    const WindowRow::Line line = row.lines[l];
    Vec weights[Kernel];
    unroll<Kernel>([&](auto t) { weights[t] = lanes.load(line.weights + c + t * channels); });
    Index at = (x * Stride - row.before) * channels + c;
#pragma GCC unroll 32
    for (int i = 0; i < kInputs<Kernel, Stride>; ++i, at += channels) {
      if ((inputs >> i & 1) == 0) continue;
      const Vec input = lanes.load(static_cast<const float*>(line.input) + at);
#pragma GCC unroll 32
      for (int o = 0; o < kOutputs; ++o) {
        const int tap = i - o * Stride;
        if (tap >= 0 && tap < Kernel) sums[o] = mul_add(input, weights[tap], sums[o]);
      }
    }
  }
  finish_and_store(row.finish, row.out, [&](auto&& body) {
#pragma GCC unroll 32
    for (int o = 0; o < kOutputs; ++o) {
      if ((outputs >> o & 1) != 0) body(sums[o], lanes, c, (x + o) * row.out_stride + c);
    }
  });
}

/// Bits `first` to `end - 1`, as far as they lie among the lowest `count`.
constexpr unsigned bits_between(Index first, Index end, int count) {
  const auto below = [&](Index bit) {
    return (1U << (bit < 0 ? 0 : (bit < count ? bit : count))) - 1;
  };
  return below(end) & ~below(first);
}

template <int Kernel, int Stride>
[[gnu::flatten]] void slide_depthwise(const WindowRow& shared) {
  constexpr unsigned kAllInputs = (1U << kInputs<Kernel, Stride>)-1;
  constexpr unsigned kAllOutputs = (1U << kOutputs) - 1;
  const WindowRow row = shared;
  for (Index x = row.outputs.begin; x < row.outputs.end; x += kOutputs) {
    const Index left = x * Stride - row.before;
    const unsigned inputs = bits_between(-left, row.width - left, kInputs<Kernel, Stride>);
    const unsigned outputs = bits_between(0, row.outputs.end - x, kOutputs);
    if (inputs == kAllInputs && outputs == kAllOutputs) {  // With constant masks, the tests vanish.
      for_each_vector(row.count, [&](Index c, auto lanes) {
        depthwise_vector<Kernel, Stride>(row, x, c, lanes, kAllInputs, kAllOutputs);
      });
    } else {
      for_each_vector(row.count, [&](Index c, auto lanes) {
        depthwise_vector<Kernel, Stride>(row, x, c, lanes, inputs, outputs);
      });
    }
  }
}

/// Calls `slide(kernel, stride)` with constants, if the window is a common one. Returns whether it
/// is.
bool dispatch_window(const WindowRow& row, auto&& slide) {
  const auto is = [&]<int Kernel, int Stride>(std::integer_sequence<int, Kernel, Stride>) {
    if (row.kernel != Kernel || row.stride != Stride || row.dilation != 1) return false;
    slide(std::integral_constant<int, Kernel>(), std::integral_constant<int, Stride>());
    return true;
  };
  using std::integer_sequence;
  return is(integer_sequence<int, 3, 1>()) || is(integer_sequence<int, 3, 2>()) ||
         is(integer_sequence<int, 5, 1>()) || is(integer_sequence<int, 5, 2>()) ||
         is(integer_sequence<int, 7, 1>());
}

inline void depthwise(const WindowRow& row) {
  if (dispatch_window(row, [&](auto kernel, auto stride) { slide_depthwise<kernel, stride>(row); }))
    return;
  slide_floats(row, 0,
               [](Vec sum, Vec input, auto weight) { return mul_add(input, weight(), sum); });
}

[[gnu::flatten]] inline void pool(const WindowRow& row, Reducer reducer) {
  dispatch_reducer<float>(reducer, [&]<class F>(F, float start) {
    slide_floats(row, start,
                 [](Vec sum, Vec input, auto /*weight*/) { return F::apply(sum, input); });
  });
}

}  // namespace bitmill::cpu::BITMILL_TARGET
