// Depthwise convolution and pooling of codes. Vectors run across channels.
#pragma once

#include "cpu/kernels/dots.h"
#include "cpu/kernels/window.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// One vector of channels of the lines of a window that share a word.
template <class Dot>
class Bundle {
 public:
  Bundle(const WindowRow& row, const CodePlacer& placer, Index first_line, Index channel)
      : row_(row), placer_(placer), weights_(row.lines[first_line].weights + channel) {
    unroll<Dot::kLines>([&](auto l) {
      lines_[l] = static_cast<const std::uint8_t*>(row.lines[first_line + l].input) + channel;
    });
  }

  Vec weights(Index tap) const { return load(weights_ + tap * row_.channels); }

  /// The pixel may lie in the padding.
  Vec input(Index pixel) const {
    if (static_cast<std::size_t>(pixel) >= static_cast<std::size_t>(row_.width)) [[unlikely]] {
      return as_lanes(Ints(static_cast<std::int32_t>(
          row_.finish.zero * (Dot::kPerWord == 2 ? 0x00010001U : 0x01010101U))));
    }
    Ints word = 0;
    unroll<Dot::kLines>([&](auto l) {
      word = placer_.with_codes<l * 4 / Dot::kPerWord>(word, lines_[l] + pixel * row_.channels);
    });
    return as_lanes(word);
  }

 private:
  const WindowRow& row_;
  const CodePlacer& placer_;
  const float* weights_;
  const std::uint8_t* lines_[Dot::kLines];
};

/// Adds a bundle's products to `so_far(x)` for each output. Each input stays in a register while
/// the window passes over it. A `Kernel` of 0 stands for any window.
template <class Dot, int Kernel, int Stride>
void slide_bundle(const WindowRow& row, const Bundle<Dot>& bundle, float* out, auto&& so_far) {
  if constexpr (Kernel == 0) {
    for (Index x = row.outputs.begin; x < row.outputs.end; ++x) {
      Vec sum = so_far(x);
      for (Index tap = 0; tap < row.kernel; ++tap)
        sum = Dot::add_product(sum, bundle.input(x * row.stride - row.before + tap * row.dilation),
                               bundle.weights(tap));
      store(sum, out + x * row.out_stride);
    }
  } else {
    Vec weights[Kernel];
    Vec inputs[Kernel];
    Index pixel = row.outputs.begin * Stride - row.before;
    unroll<Kernel>([&](auto tap) { weights[tap] = bundle.weights(tap); });
    unroll<Kernel - Stride>([&](auto tap) { inputs[tap + Stride] = bundle.input(pixel++); });
    for (Index x = row.outputs.begin; x < row.outputs.end; ++x) {
      unroll<Kernel - Stride>([&](auto tap) { inputs[tap] = inputs[tap + Stride]; });
      unroll<Stride>([&](auto tap) { inputs[Kernel - Stride + tap] = bundle.input(pixel++); });
      Vec sum = so_far(x);
      unroll<Kernel>([&](auto tap) { sum = Dot::add_product(sum, inputs[tap], weights[tap]); });
      store(sum, out + x * row.out_stride);
    }
  }
}

/// It reads and writes whole vectors.
template <class Dot, int Kernel, int Stride>
[[gnu::flatten]] void slide_codes(const WindowRow& shared) {
  const WindowRow row = shared;
  const CodePlacer placer;
  for (Index c = 0; c < row.count; c += kLanes) {
    float* const out = row.out + c;
    const Vec start = Dot::start(row.finish, c, FirstLanes(row.count - c));
    slide_bundle<Dot, Kernel, Stride>(row, {row, placer, 0, c}, out, [&](Index) { return start; });
    for (Index l = Dot::kLines; l < row.line_count; l += Dot::kLines) {
      slide_bundle<Dot, Kernel, Stride>(row, {row, placer, l, c}, out,
                                        [&](Index x) { return load(out + x * row.out_stride); });
    }
  }
}

template <class Dot>
void depthwise_codes(const WindowRow& row) {
  if (!dispatch_window(row,
                       [&](auto kernel, auto stride) { slide_codes<Dot, kernel, stride>(row); }))
    slide_codes<Dot, 0, 0>(row);
}

/// The codes are compared four to a lane, where the channels allow.
[[gnu::flatten]] inline void max_pool_codes(const WindowRow& shared) {
  WindowRow row = shared;
  const auto slide = [&]<class T>(T* out) {
    slide_any<T>(
        row, 0, [](Vec most, Vec input, auto /*weight*/) { return larger_bytes(most, input); },
        [&](Vec most, Index x, Index c, auto lanes) {
          store_lanes(most, out + x * row.channels + c, lanes);
        });
  };
  if (row.channels % kWordBytes != 0) return slide(reinterpret_cast<std::uint8_t*>(row.out));
  row.channels /= kWordBytes;
  row.count /= kWordBytes;
  slide(row.out);
}

}  // namespace bitmill::cpu::BITMILL_TARGET
