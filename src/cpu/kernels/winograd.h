// The transforms of Winograd's minimal filtering: out = A' [(G g G') * (B' d B)] A.
// They evaluate polynomials at a few points and at infinity, and interpolate the product.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// Two outputs from the points 0, 1, -1.
struct TwoOutputs {
  static constexpr int kOutputs = 2;

  static void weights(const Vec* g, Vec* u) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * 0.5F;
    u[2] = (g[0] + g[2] - g[1]) * 0.5F;
    u[3] = g[2];
  }
  template <class V>
  static void input(const V* d, V* v) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }
  template <class V>
  static void output(const V* m, V* y) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
};

/// Four outputs from the points 0, a, -a, b, -b. Points near 1 in size lose less to rounding than
/// the textbook's 1 and 2, and these have powers that float32 holds exactly.
struct FourOutputs {
  static constexpr int kOutputs = 4;
  static constexpr float a = 0.625F;
  static constexpr float b = 1.5F;
  static constexpr float aa = a * a;
  static constexpr float bb = b * b;

  /// g(p), over the product of p's distances from the other points.
  static void weights(const Vec* g, Vec* u) {
    const auto pair = [&](float p, float distances, Vec* both) {
      const Vec even = mul_add(g[2], p * p / distances, g[0] * (1 / distances));
      both[0] = mul_add(g[1], p / distances, even);
      both[1] = mul_add(g[1], -p / distances, even);
    };
    u[0] = g[0] * (1 / (aa * bb));
    pair(a, 2 * aa * (aa - bb), u + 1);
    pair(b, 2 * bb * (bb - aa), u + 3);
    u[5] = g[2];
  }
  /// For each point, the coefficients of the polynomial that is zero at all the others.
  static void input(const Vec* d, Vec* v) {
    const auto pair = [&](float p, float other_squared, Vec* both) {
      const Vec even = mul_add(d[2], -other_squared, d[4]);
      const Vec odd = mul_add(d[1], -other_squared, d[3]);
      both[0] = mul_add(odd, p, even);
      both[1] = mul_add(odd, -p, even);
    };
    v[0] = mul_add(d[0], aa * bb, mul_add(d[2], -(aa + bb), d[4]));
    pair(a, bb, v + 1);
    pair(b, aa, v + 3);
    v[5] = mul_add(d[1], aa * bb, mul_add(d[3], -(aa + bb), d[5]));
  }
  /// y[j] is the sum of p^j m[p].
  static void output(const Vec* m, Vec* y) {
    const Vec even_a = m[1] + m[2];
    const Vec odd_a = m[1] - m[2];
    const Vec even_b = m[3] + m[4];
    const Vec odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = mul_add(odd_a, a, odd_b * b);
    y[2] = mul_add(even_a, aa, even_b * bb);
    y[3] = mul_add(odd_a, aa * a, mul_add(odd_b, bb * b, m[5]));
  }
};

/// Applies a transform from `In` to `Out` numbers down the columns of a square, then along its
/// rows.
template <int In, int Out, class V, void (*Transform)(const V*, V*)>
void transform_square(auto&& read, auto&& write) {
  V half_done[In][Out];
  unroll<In>([&](auto x) {
    V column[In];
    unroll<In>([&](auto y) { column[y] = read(y, x); });
    Transform(column, half_done[x]);
  });
  unroll<Out>([&](auto y) {
    V row[In];
    V done[Out];
    unroll<In>([&](auto x) { row[x] = half_done[x][y]; });
    Transform(row, done);
    unroll<Out>([&](auto x) { write(y, x, done[x]); });
  });
}

/// Calls `body(inside)`, where `inside(y, x)` costs nothing if the whole tile is.
template <int Size>
void with_bounds(const Patch& patch, auto&& body) {
  if (patch.rows.size() == Size && patch.columns.size() == Size) {
    return body([](int, int) { return true; });
  }
  std::uint64_t inside = 0;
  for (Index y = patch.rows.begin; y < patch.rows.end; ++y) {
    for (Index x = patch.columns.begin; x < patch.columns.end; ++x)
      inside |= std::uint64_t{1} << (y * Size + x);
  }
  body([=](int y, int x) { return (inside >> (y * Size + x) & 1) != 0; });
}

template <class F>
struct WinogradKernels {
  static constexpr int kOutputs = F::kOutputs;
  static constexpr int kPoints = kOutputs + 2;

  [[gnu::flatten]] static void weights(const float* taps, float* points, Index stride) {
    for (Index i = 0; i < stride; i += kLanes) {
      transform_square<3, kPoints, Vec, F::weights>(
          [&](int y, int x) { return load(taps + (y * 3 + x) * stride + i); },
          [&](int y, int x, Vec u) { store(u, points + (y * kPoints + x) * stride + i); });
    }
  }

  [[gnu::flatten]] static void input(const void* pixels, const Patch& shared, std::int32_t /*zero*/,
                                     float* points, Index stride, Index count) {
    const auto* image = static_cast<const float*>(pixels);
    const Patch patch = shared;
    with_bounds<kPoints>(patch, [&](auto inside) {
      for_each_vector(count, [&](Index c, auto lanes) {
        transform_square<kPoints, kPoints, Vec, F::input>(
            [&](int y, int x) {
              const Index at = patch.offset + y * patch.row_stride + x * patch.pixel_stride + c;
              return inside(y, x) ? lanes.load(image + at) : Vec(0.F);
            },
            [&](int y, int x, Vec v) { lanes.store(v, points + (y * kPoints + x) * stride + c); });
      });
    });
  }

  [[gnu::flatten]] static void output(const float* points, Index stride, Index count, float* image,
                                      const Patch& shared, const Finish& shared_finish) {
    const Patch patch = shared;
    const Finish finish = shared_finish;
    with_bounds<kOutputs>(patch, [&](auto inside) {
      for_each_vector(count, [&](Index c, auto lanes) {
        Vec sums[kOutputs][kOutputs];
        transform_square<kPoints, kOutputs, Vec, F::output>(
            [&](int y, int x) { return lanes.load(points + (y * kPoints + x) * stride + c); },
            [&](int y, int x, Vec sum) { sums[y][x] = sum; });
        finish_and_store(finish, image, [&](auto&& body) {
          unroll<kOutputs * kOutputs>([&](auto i) {
            const int y = i / kOutputs;
            const int x = i % kOutputs;
            if (inside(y, x))
              body(sums[y][x], lanes, c,
                   patch.offset + y * patch.row_stride + x * patch.pixel_stride + c);
          });
        });
      });
    });
  }

  static constexpr Winograd kTable{weights, input, output};
};

/// Two outputs from codes, exactly. Points are pairs of int16, and the weights are four times too
/// large.
struct IntegerWinogradKernels {
  static void twice_the_weights(const Ints* g, Ints* u) {
    u[0] = g[0] + g[0];
    u[1] = g[0] + g[2] + g[1];
    u[2] = g[0] + g[2] - g[1];
    u[3] = g[2] + g[2];
  }

  /// Both halves of a word are transformed at once, as the number low + 65536 high.
  [[gnu::flatten]] static void weights(const float* taps, float* points, Index stride) {
    const auto borrow = [](Ints x) { return (x & 0x8000) << 1; };
    for (Index i = 0; i < stride; i += kLanes) {
      transform_square<3, 4, Ints, twice_the_weights>(
          [&](int y, int x) {
            const Ints word = as_ints(load(taps + (y * 3 + x) * stride + i));
            return word - borrow(word);
          },
          [&](int y, int x, Ints u) {
            store(as_lanes(u + borrow(u)), points + (y * 4 + x) * stride + i);
          });
    }
  }

  [[gnu::flatten]] static void input(const void* pixels, const Patch& shared, std::int32_t zero,
                                     float* points, Index stride, Index count) {
    const auto* image = static_cast<const std::uint8_t*>(pixels);
    const Patch patch = shared;
    with_bounds<4>(patch, [&](auto inside) {
      for_each_vector(count, [&](Index c, auto lanes) {
        transform_square<4, 4, Ints, TwoOutputs::input>(
            [&](int y, int x) {
              const Index at = patch.offset + y * patch.row_stride + x * patch.pixel_stride + c;
              return inside(y, x) ? as_ints(load_lanes(image + at, lanes)) - zero : Ints(0);
            },
            [&](int y, int x, Ints v) {
              store_lanes(as_lanes(v),
                          reinterpret_cast<std::uint16_t*>(points + (y * 4 + x) * stride) + c,
                          lanes);
            });
      });
    });
  }

  /// It writes whole tiles of whole vectors.
  [[gnu::flatten]] static void output(const float* points, Index stride, Index count, float* image,
                                      const Patch& shared, const Finish& finish) {
    const Patch patch = shared;
    for (Index c = 0; c < count; c += kLanes) {
      const Ints bias =
          finish.bias == nullptr ? 0 : as_ints(FirstLanes(count - c).load(finish.bias + c));
      transform_square<4, 2, Ints, TwoOutputs::output>(
          [&](int y, int x) { return as_ints(load(points + (y * 4 + x) * stride + c)); },
          [&](int y, int x, Ints sum) {
            store(as_lanes((sum >> 2) + bias),
                  image + y * patch.row_stride + x * patch.pixel_stride + c);
          });
    }
  }

  static constexpr Winograd kTable{weights, input, output};
};

}  // namespace bitmill::cpu::BITMILL_TARGET
