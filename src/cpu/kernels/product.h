// The register tile under matrix products, convolutions, Winograd and attention.
#pragma once

#include <cstdint>

#include "cpu/kernels/dots.h"

namespace bitmill::cpu::BITMILL_TARGET {

// Rows * Vectors sums, Vectors weights and one broadcast must fit the registers, and there must be
// eight sums or more to hide the latency of two multiply-add units: 6 x 4 with 32 registers, and
// 4 x 3 with 16. More than eight rows would need too many pointers.
inline constexpr int kPanelVectors = kRegisters == 32 ? 4 : 3;
template <class Dot, int Vectors>
constexpr int kTileRows = std::min(8, (kRegisters - 1 - Dot::kSpareRegisters) / Vectors - 1);

/// Fetches a stretch of memory toward the cache, a little with each step of the inner loop.
struct Prefetcher {
  std::uintptr_t address;
  Index step;

  void advance() {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0,
                       2);  // NOLINT(performance-no-int-to-ptr)
    address += step;
  }
};

template <class Dot, int Rows, int Vectors>
void multiply_tile(const PanelProduct& product, Index first_row, const FirstLanes& last,
                   const Vec* starts, Prefetcher& prefetcher) {
  const Index stride = Dot::kFillsTile ? Index{Vectors} * kLanes : product.out_stride;

  Vec sums[Rows][Vectors];
  // Calls `body(sum, lanes, column, offset in the output)`.
  const auto for_each_sum = [&](auto&& body) {
    unroll<Rows>([&](auto r) {
      unroll<Vectors>([&](auto v) {
        const Index offset = (first_row + r) * stride + v * kLanes;
        if constexpr (v + 1 < Vectors || Dot::kFillsTile) {
          body(sums[r][v], AllLanes(), v * kLanes, offset);
        } else {
          body(sums[r][v], last, v * kLanes, offset);
        }
      });
    });
  };

  float* const out = product.out;
  if (product.resume) {
    for_each_sum([&](Vec& sum, auto lanes, Index, Index at) { sum = lanes.load(out + at); });
  } else {
    for_each_sum([&](Vec& sum, auto, Index column, Index) { sum = starts[column / kLanes]; });
  }

  const std::byte* rows[Rows];
  unroll<Rows>(
      [&](auto r) { rows[r] = static_cast<const std::byte*>(product.rows[first_row + r]); });
  const float* panel = product.panel;
  for (Index s = 0; s < product.segment_count; ++s) {
    Index k = product.shift + product.segments[s].offset;
    const Index end = k + product.segments[s].length * kWordBytes;
    do {
      Vec weights[Vectors];
      unroll<Vectors>([&](auto v) { weights[v] = load(panel + v * kLanes); });
      unroll<Rows>([&](auto r) {
        const Vec element = load_repeated(rows[r] + k);
        unroll<Vectors>(
            [&](auto v) { sums[r][v] = Dot::add_product(sums[r][v], element, weights[v]); });
      });
      panel += Index{Vectors} * kLanes;
      prefetcher.advance();
    } while ((k += kWordBytes) < end);
  }

  finish_and_store(Dot::kFillsTile ? Finish() : product.finish, out, for_each_sum);
}

template <class Dot, int Rows, int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_tiles(const PanelProduct& product, Interval rows,
                                                    Prefetcher prefetcher) {
  const FirstLanes last(product.columns - Index{Vectors - 1} * kLanes);
  Vec starts[Vectors];
  unroll<Vectors>([&](auto v) {
    starts[v] = v + 1 < Vectors ? Dot::start(product.finish, v * kLanes, AllLanes())
                                : Dot::start(product.finish, v * kLanes, last);
  });
  for (Index row = rows.begin; row < rows.end; row += Rows)
    multiply_tile<Dot, Rows, Vectors>(product, row, last, starts, prefetcher);
}

template <class Dot, int Vectors>
void multiply_rows(const PanelProduct& product) {
  constexpr int kRows = kTileRows<Dot, Vectors>;
  Index depth = 0;
  for (Index s = 0; s < product.segment_count; ++s) depth += product.segments[s].length;

  // Tiles of nearly equal height, so that none is too low to keep the units busy.
  const Index tiles = ceil_div(product.row_count, kRows);
  const Index low = product.row_count / tiles;
  const Index tall_tiles = product.row_count - low * tiles;
  const Index step = ceil_div(product.prefetch.size() * Index{sizeof(float)}, tiles * depth);
  Prefetcher prefetcher{
      reinterpret_cast<std::uintptr_t>(product.panel) + product.prefetch.begin * sizeof(float),
      step < 64 ? step : 64};
  const auto run = [&](Index height, Interval rows) {
    unroll<kRows>([&](auto r) {
      if (height == r + 1 && rows.size() > 0)
        multiply_tiles<Dot, r + 1, Vectors>(product, rows, prefetcher);
    });
  };
  run(low + 1, {0, tall_tiles * (low + 1)});
  prefetcher.address += prefetcher.step * depth * tall_tiles;
  run(low, {tall_tiles * (low + 1), product.row_count});
}

template <class Dot>
void multiply(const PanelProduct& product) {
  const Index vectors = ceil_div(product.columns, kLanes);
  unroll<kPanelVectors>([&](auto v) {
    if (vectors == v + 1) multiply_rows<Dot, v + 1>(product);
  });
}

[[gnu::flatten]] inline Index exercise(Index rounds) {
  constexpr int kChains = 12;
  volatile float opaque = 0.5F;
  const Vec half = static_cast<float>(opaque);
  Vec chains[kChains];
  unroll<kChains>([&](auto i) { chains[i] = static_cast<float>(opaque); });
  for (Index round = 0; round < rounds; ++round) {
    unroll<kChains>([&](auto i) { chains[i] = mul_add(chains[i], half, half); });
  }
  unroll<kChains>([&](auto i) { opaque = first_lane(chains[i]); });
  return rounds * kChains * kLanes;
}

}  // namespace bitmill::cpu::BITMILL_TARGET
