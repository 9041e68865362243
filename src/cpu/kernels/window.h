// Windows that keep channels apart: depthwise convolution and pooling. Vectors run across channels,
// and taps that fall in the padding are skipped.
#pragma once

#include "cpu/kernels/dots.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// The lines of a window from line `l` on, as far as they share a word.
template <class Dot>
struct Bundle {
  Bundle(const WindowRow& row, Index l) : weights(row.lines[l].weights) {
    unroll<Dot::kLines>([&](auto i) {
      inputs[i] = static_cast<const typename Dot::Element*>(row.lines[l + i].input);
    });
  }

  const typename Dot::Element* inputs[Dot::kLines];
  const float* weights;
};

/// What an integer window reads in its padding. A float one skips those taps.
template <class Dot>
constexpr bool kReadsPadding = !std::is_same_v<Dot, FloatDot>;

template <class Dot>
Vec padding_of(const WindowRow& row) {
  return as_lanes(Ints(
      static_cast<std::int32_t>(row.finish.zero * (Dot::kLines == 2 ? 0x00010001U : 0x01010101U))));
}

/// Calls `body(x, column of tap 0, the taps inside the input, channel, lanes)` for each vector of
/// outputs.
inline void for_each_output(const WindowRow& row, auto&& body) {
  for (Index x = row.outputs.begin; x < row.outputs.end; ++x) {
    const Index left = x * row.stride - row.before;
    Interval taps{0, row.kernel};
    while (taps.size() > 0 && left + taps.begin * row.dilation < 0) ++taps.begin;
    while (taps.size() > 0 && left + (taps.end - 1) * row.dilation >= row.width) --taps.end;
    for_each_vector(row.count, [&](Index c, auto lanes) { body(x, left, taps, c, lanes); });
  }
}

/// Any window, one output at a time.
template <class Dot>
[[gnu::flatten]] void slide_any(const WindowRow& shared) {
  const WindowRow row = shared;
  for_each_output(row, [&](Index x, Index left, Interval inside, Index c, auto lanes) {
    const Interval taps = kReadsPadding<Dot> ? Interval{0, row.kernel} : inside;
    Vec sum = 0.F;
    for (Index l = 0; l < row.line_count; l += Dot::kLines) {
      const Bundle<Dot> lines(row, l);
      for (Index tap = taps.begin; tap < taps.end; ++tap) {
        const Vec input =
            tap >= inside.begin && tap < inside.end
                ? Dot::load_lines(lines.inputs, (left + tap * row.dilation) * row.channels + c,
                                  lanes)
                : padding_of<Dot>(row);
        sum = Dot::add_product(sum, input, lanes.load(lines.weights + tap * row.channels + c));
      }
    }
    Dot::store(row.finish, row.out,
               [&](auto&& body) { body(sum, lanes, c, x * row.out_stride + c); });
  });
}

/// Outputs that the common depthwise windows compute at once, sharing each load among them.
inline constexpr int kOutputs = 8;
template <int Kernel, int Stride>
inline constexpr int kInputs = (kOutputs - 1) * Stride + Kernel;

/// One vector of channels from `c` on, for the outputs from `x` on. The bits of the two masks say
/// which input and output pixels exist.
template <class Dot, int Kernel, int Stride>
void depthwise_vector(const WindowRow& row, Index x, Index c, auto lanes, unsigned inputs,
                      unsigned outputs) {
  const Index channels = row.channels;
  Vec sums[kOutputs];
  unroll<kOutputs>([&](auto o) { sums[o] = 0.F; });
  for (Index l = 0; l < row.line_count; l += Dot::kLines) {
    const Bundle<Dot> line(row, l);
    Vec weights[Kernel];
    unroll<Kernel>([&](auto t) { weights[t] = lanes.load(line.weights + c + t * channels); });
    Index at = (x * Stride - row.before) * channels + c;
#pragma GCC unroll 32
    for (int i = 0; i < kInputs<Kernel, Stride>; ++i, at += channels) {
      const bool exists = (inputs >> i & 1) != 0;
      if (!exists && !kReadsPadding<Dot>) continue;
      const Vec input = exists ? Dot::load_lines(line.inputs, at, lanes) : padding_of<Dot>(row);
#pragma GCC unroll 32
      for (int o = 0; o < kOutputs; ++o) {
        const int tap = i - o * Stride;
        if (tap >= 0 && tap < Kernel) sums[o] = Dot::add_product(sums[o], input, weights[tap]);
      }
    }
  }
  Dot::store(row.finish, row.out, [&](auto&& body) {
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

template <class Dot, int Kernel, int Stride>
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
        depthwise_vector<Dot, Kernel, Stride>(row, x, c, lanes, kAllInputs, kAllOutputs);
      });
    } else {
      for_each_vector(row.count, [&](Index c, auto lanes) {
        depthwise_vector<Dot, Kernel, Stride>(row, x, c, lanes, inputs, outputs);
      });
    }
  }
}

template <class Dot>
void depthwise(const WindowRow& row) {
  const auto is = [&](Index kernel, Index stride) {
    return row.kernel == kernel && row.stride == stride && row.dilation == 1;
  };
  if (is(3, 1)) return slide_depthwise<Dot, 3, 1>(row);
  if (is(3, 2)) return slide_depthwise<Dot, 3, 2>(row);
  if (is(5, 1)) return slide_depthwise<Dot, 5, 1>(row);
  if (is(5, 2)) return slide_depthwise<Dot, 5, 2>(row);
  if (is(7, 1)) return slide_depthwise<Dot, 7, 1>(row);
  slide_any<Dot>(row);
}

/// `finish(result, x, channel, lanes)` stores one vector of outputs.
template <class F, class Element>
void slide_pool(const WindowRow& row, Vec start, auto&& finish) {
  for_each_output(row, [&](Index x, Index left, Interval taps, Index c, auto lanes) {
    Vec result = start;
    for (Index l = 0; l < row.line_count; ++l) {
      const Element* line =
          static_cast<const Element*>(row.lines[l].input) + left * row.channels + c;
      for (Index tap = taps.begin; tap < taps.end; ++tap)
        result = F::apply(result, load_lanes(line + tap * row.dilation * row.channels, lanes));
    }
    finish(result, x, c, lanes);
  });
}

[[gnu::flatten]] inline void pool(const WindowRow& shared, Reducer reducer) {
  const WindowRow row = shared;
  dispatch_reducer<float>(reducer, [&]<class F>(F, float start) {
    slide_pool<F, float>(row, start, [&](Vec result, Index x, Index c, auto lanes) {
      if (row.divisors != nullptr) result = result / Vec(row.divisors[x] * row.line_divisor);
      finish_and_store(row.finish, row.out,
                       [&](auto&& body) { body(result, lanes, c, x * row.out_stride + c); });
    });
  });
}

/// The codes are compared four to a lane, where the channels allow.
[[gnu::flatten]] inline void max_pool_codes(const WindowRow& shared) {
  struct LargerBytes {
    static Vec apply(Vec a, Vec b) { return larger_bytes(a, b); }
  };
  WindowRow row = shared;
  const auto slide = [&]<class T>(T* out) {
    slide_pool<LargerBytes, T>(row, 0.F, [&](Vec result, Index x, Index c, auto lanes) {
      store_lanes(result, out + x * row.channels + c, lanes);
    });
  };
  if (row.channels % kWordBytes != 0) return slide(reinterpret_cast<std::uint8_t*>(row.out));
  row.channels /= kWordBytes;
  row.count /= kWordBytes;
  slide(row.out);
}

}  // namespace bitmill::cpu::BITMILL_TARGET
