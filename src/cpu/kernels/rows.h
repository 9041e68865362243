// Kernels that reduce along rows: softmax, norms and plain reductions.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

/// Folds `Width` lanes in halves: lane i takes lane i + Width / 2, and so on.
template <class F, int Width>
Vec fold_halves(Vec* parts) {
  if constexpr (Width == 1) {
    return first_lane(parts[0]);
  } else {
    constexpr int kHalf = Width / 2;
    if constexpr (kHalf >= kLanes) {
      unroll<kHalf / kLanes>(
          [&](auto p) { parts[p] = F::apply(parts[p], parts[p + kHalf / kLanes]); });
    } else {
      parts[0] = F::apply(parts[0], swap_lanes<kHalf>(parts[0]));
    }
    return fold_halves<F, kHalf>(parts);
  }
}

/// Reduces `term(i, lanes)` over `count` elements in the order that `kPartials` fixes.
/// Every lane has the result.
template <class F>
Vec fold(Index count, float start, auto&& term) {
  constexpr int kParts = kPartials / kLanes;
  Vec parts[kParts];
  unroll<kParts>([&](auto p) { parts[p] = start; });
  Index i = 0;
  for (; i + kPartials <= count; i += kPartials) {
    unroll<kParts>(
        [&](auto p) { parts[p] = F::apply(parts[p], term(i + p * kLanes, AllLanes())); });
  }
  unroll<kParts>([&](auto p) {
    const Index at = i + p * kLanes;
    if (at >= count) return;
    const FirstLanes lanes(count - at);
    parts[p] = lanes.choose(F::apply(parts[p], term(at, lanes)), parts[p]);
  });
  return fold_halves<F, kPartials>(parts);
}

/// Runs each pass over a few rows before the next pass. A row's passes wait for each other, so this
/// gives the CPU independent work to overlap. Each pass hands one number to the next.
inline void in_passes(const Tile& out, auto&&... passes) {
  constexpr Index kMostRows = 8;
  const Index step = out.columns <= 256 ? kMostRows : 2;
  for (Index first = 0; first < out.rows; first += step) {
    const Index count = out.rows - first < step ? out.rows - first : step;
    Vec carried[kMostRows];
    const auto run = [&](auto&& pass) {
      for (Index r = 0; r < count; ++r)
        pass(first + r, out.data + (first + r) * out.row_stride, carried[r]);
    };
    (run(passes), ...);
  }
}

/// A maximum that may lose a NaN, which softmax meets again in its sum.
struct Larger {
  static Vec apply(Vec a, Vec b) { return larger(a, b); }
};

[[gnu::flatten]] inline void softmax(const Operand& shared_x, const Tile& shared_out,
                                     const SoftmaxOptions& shared) {
  const Operand x = shared_x;
  const Tile out = shared_out;
  const SoftmaxOptions options = shared;
  const Index length = out.columns;
  in_passes(
      out,
      [&](Index r, float* y, Vec& top) {
        const Operand& mask = options.mask;
        top = fold<Larger>(length, -math::kInfinity, [&](Index i, auto lanes) {
          Vec score = lanes.load(x.data + r * x.row_stride + i) * options.scale;
          if (const Operand& kept = options.kept; kept.data != nullptr)
            score = fn::Blend::apply<Vec>(lanes.load(kept.data + r * kept.row_stride + i), score,
                                          options.fill);
          if (mask.data != nullptr) score = score + lanes.load(mask.data + r * mask.row_stride + i);
          lanes.store(score, y + i);
          return score;
        });
      },
      [&](Index, float* y, Vec& top_then_factor) {
        const Vec top = top_then_factor;
        top_then_factor = 1.F / fold<fn::Add>(length, 0, [&](Index i, auto lanes) {
                            const Vec weight = math::exp<Vec>(lanes.load(y + i) - top);
                            lanes.store(weight, y + i);
                            return weight;
                          });
      },
      [&](Index, float* y, Vec factor) {
        const bool erase = options.zero_nan_rows && __builtin_isnan(first_lane(factor));
        for_each_vector(length, [&](Index i, auto lanes) {
          lanes.store(erase ? Vec(0.F) : lanes.load(y + i) * factor, y + i);
        });
      });
}

/// Rounds just as the operators of its expansion would, so recognising it changes no bit.
[[gnu::flatten]] inline void normalize(const Operand& shared_x, const Tile& shared_out,
                                       float epsilon, bool centre) {
  const Operand x = shared_x;
  const Tile out = shared_out;
  const Index length = out.columns;
  const auto mean_of = [&](auto&& term) {
    return fold<fn::Add>(length, 0, term) / static_cast<float>(length);
  };
  in_passes(
      out,
      [&](Index r, float*, Vec& mean) {
        const float* row = x.data + r * x.row_stride;
        mean =
            centre ? mean_of([&](Index i, auto lanes) { return lanes.load(row + i); }) : Vec(0.F);
      },
      [&](Index r, float* y, Vec& mean_then_size) {
        const Vec mean = mean_then_size;
        mean_then_size =
            fn::Sqrt::apply<Vec>(epsilon + mean_of([&](Index i, auto lanes) {
                                   const Vec centred =
                                       lanes.load(x.data + r * x.row_stride + i) - mean;
                                   lanes.store(centred, y + i);
                                   return centred * centred;
                                 }));
      },
      [&](Index, float* y, Vec size) {
        for_each_vector(length,
                        [&](Index i, auto lanes) { lanes.store(lanes.load(y + i) / size, y + i); });
      });
}

template <class F>
struct OnLanes {
  static Vec apply(Vec a, Vec b) { return apply_to_lanes<F>(a, b); }
};

template <class T>
[[gnu::flatten]] void reduce_rows(Reducer reducer, const float* x, Index length, float* out,
                                  Index rows) {
  dispatch_reducer<T>(reducer, [&]<class F>(F, T start) {
    using Step = OnLanes<std::conditional_t<std::is_integral_v<T>, lanes::OnIntegers<F>, F>>;
    for (Index r = 0; r < rows; ++r, x += length) {
      out[r] = first_lane(fold<Step>(length, __builtin_bit_cast(float, start),
                                     [&](Index i, auto lanes) { return lanes.load(x + i); }));
    }
  });
}

[[gnu::flatten]] inline void sum_codes(const std::uint8_t* x, Index row_stride, Index rows,
                                       Index columns, float* out) {
  constexpr int kChains = 4;
  for_each_vector(columns, [&](Index c, auto lanes) {
    const auto row = [&](Index r) { return as_ints(load_lanes(x + r * row_stride + c, lanes)); };
    Ints sums[kChains] = {0, 0, 0, 0};
    Index r = 0;
    for (; r + kChains <= rows; r += kChains)
      unroll<kChains>([&](auto i) { sums[i] = sums[i] + row(r + i); });
    for (; r < rows; ++r) sums[0] = sums[0] + row(r);
    lanes.store(as_lanes(sums[0] + sums[1] + sums[2] + sums[3]), out + c);
  });
}

}  // namespace bitmill::cpu::BITMILL_TARGET
