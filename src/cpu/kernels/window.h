// Windows that keep channels apart: depthwise convolution and pooling. Vectors run across channels,
// and taps that fall in the padding are skipped.
#pragma once

#include "cpu/kernels/simd.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// Any window, one output at a time. `take(sum, input, weight loader)` adds one tap.
inline void slide_any(const WindowRow& shared, float start, auto&& take) {
  const WindowRow row = shared;
  for (Index x = row.outputs.begin; x < row.outputs.end; ++x) {
    const Index left = x * row.stride - row.before;
    Interval taps{0, row.kernel};
    while (taps.size() > 0 && left + taps.begin * row.dilation < 0) ++taps.begin;
    while (taps.size() > 0 && left + (taps.end - 1) * row.dilation >= row.width) --taps.end;

    for_each_vector(row.channels, [&](Index c, auto lanes) {
      Vec sum = start;
      for (Index l = 0; l < row.line_count; ++l) {
        const WindowRow::Line line = row.lines[l];
        for (Index tap = taps.begin; tap < taps.end; ++tap) {
          const Vec input = lanes.load(line.input + (left + tap * row.dilation) * row.channels + c);
          sum = take(sum, input, [&] { return lanes.load(line.weights + tap * row.channels + c); });
        }
      }
      if (row.divisors != nullptr) sum = sum / Vec(row.divisors[x] * row.line_divisor);
      const Index at = x * row.channels + c;
      lanes.store(finished(row.finish, sum, lanes, c, at), row.out + at);
    });
  }
}

/// The common depthwise windows: several neighbouring outputs share each load.
template <int Kernel, int Stride>
[[gnu::flatten]] void slide_depthwise(const WindowRow& shared) {
  constexpr int kOutputs = 8;
  constexpr int kInputs = (kOutputs - 1) * Stride + Kernel;
  const WindowRow row = shared;
  const Index channels = row.channels;
  for (Index x = row.outputs.begin; x < row.outputs.end; x += kOutputs) {
    const Index left = x * Stride - row.before;
    const auto slide = [&](auto is_input, auto is_output) {
      for_each_vector(channels, [&](Index c, auto lanes) {
        Vec sums[kOutputs];
        unroll<kOutputs>([&](auto o) { sums[o] = 0.F; });
        for (Index l = 0; l < row.line_count; ++l) {
          const WindowRow::Line line = row.lines[l];
          Vec weights[Kernel];
          unroll<Kernel>([&](auto t) { weights[t] = lanes.load(line.weights + t * channels + c); });
          unroll<kInputs>([&](auto i) {
            if (!is_input(left + i)) return;
            const Vec input = lanes.load(line.input + (left + i) * channels + c);
            unroll<kOutputs>([&](auto o) {
              constexpr int kTap = decltype(i)::value - decltype(o)::value * Stride;
              if constexpr (kTap >= 0 && kTap < Kernel)
                sums[o] = mul_add(input, weights[kTap], sums[o]);
            });
          });
        }
        unroll<kOutputs>([&](auto o) {
          const Index at = (x + o) * channels + c;
          if (is_output(x + o))
            lanes.store(finished(row.finish, sums[o], lanes, c, at), row.out + at);
        });
      });
    };
    if (left >= 0 && left + kInputs <= row.width && x + kOutputs <= row.outputs.end) {
      slide([](Index) { return true; }, [](Index) { return true; });
    } else {
      slide(
          [&](Index at) {
            return static_cast<std::size_t>(at) < static_cast<std::size_t>(row.width);
          },
          [&](Index at) { return at < row.outputs.end; });
    }
  }
}

inline void depthwise(const WindowRow& row) {
  const auto is = [&](Index kernel, Index stride) {
    return row.kernel == kernel && row.stride == stride && row.dilation == 1;
  };
  if (is(3, 1)) return slide_depthwise<3, 1>(row);
  if (is(3, 2)) return slide_depthwise<3, 2>(row);
  if (is(5, 1)) return slide_depthwise<5, 1>(row);
  if (is(5, 2)) return slide_depthwise<5, 2>(row);
  if (is(7, 1)) return slide_depthwise<7, 1>(row);
  slide_any(row, 0, [](Vec sum, Vec input, auto weight) { return mul_add(input, weight(), sum); });
}

[[gnu::flatten]] inline void pool(const WindowRow& row, Reducer reducer) {
  dispatch_reducer<float>(reducer, [&]<class F>(F, float start) {
    slide_any(row, start, [](Vec sum, Vec input, auto /*weight*/) { return F::apply(sum, input); });
  });
}

}  // namespace bitmill::cpu::BITMILL_TARGET
