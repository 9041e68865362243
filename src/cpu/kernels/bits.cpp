// Products of one-bit weights with activations of one to four bits, by table. A chunk is six
// channels, or four without vpermb. Its activations select a row of a table, which holds the
// chunk's result under every choice of weight bits, and one shuffle looks up a whole vector of
// filters in that row. A table serves two bit planes; with more planes, two rows are added.
// Compiled once for each instruction set that can; see simd.h.
#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {
namespace {

using Bytes = hn::Repartition<std::uint8_t, Floats>;
using Halves = hn::Repartition<std::int16_t, Floats>;

constexpr int kWidth = 4 * kLanes;
constexpr int kMostVectors = kRegisters == 32 ? 4 : 3;

template <int Planes>
void pack_planes(const BitPacking& job) {
  constexpr int kTables = (Planes + 1) / 2;
  constexpr std::uint64_t kFields =
      ((1U << kChunk) - 1) * 0x0001000100010001U * ((1U << kChunk) / kPlaceBytes);
  const auto low = hn::Set(Bytes(), static_cast<std::uint8_t>(job.low));
  for (Index pixel = 0; pixel < job.pixels; ++pixel) {
    const std::uint8_t* codes = job.codes + pixel * job.pixel_stride;
    std::uint16_t* out = job.out + pixel * job.out_stride;
    for (Index c = 0; c < job.channels; c += Index{8} * kChunk, out += Index{8} * kTables) {
      const auto levels = hn::LoadU(Bytes(), codes + c) - low;
      std::uint64_t places[2 * kTables] = {};
      unroll<Planes>([&](auto plane) {
        const auto bit = hn::Set(Bytes(), static_cast<std::uint8_t>(job.step << plane));
        const std::uint64_t bits =
            _bzhi_u64(bits_of(hn::TestBit(levels, bit)), std::min<Index>(job.channels - c, 64));
        unroll<2>([&](auto half) {
          places[plane / 2 * 2 + half] |=
              _pdep_u64(bits >> half * 4 * kChunk, kFields << plane % 2 * kChunk);
        });
      });
      unroll<2 * kTables>([&](auto i) { std::memcpy(out + 4 * i, &places[i], sizeof places[i]); });
    }
  }
}

[[gnu::flatten]] void pack(const BitPacking& shared) {
  const BitPacking job = shared;
  unroll<4>([&](auto planes) {
    if (job.planes == planes + 1) pack_planes<planes + 1>(job);
  });
}

template <int Tables>
ByteVec row_for(const std::uint8_t* tables, const std::uint16_t* chunk) {
  const ByteVec row = load_table(tables + chunk[0] * kPlaceBytes);
  if constexpr (Tables == 1) return row;
  return hn::SaturatedAdd(row, load_table(tables + (1 << 3 * kChunk) + chunk[8] * kPlaceBytes));
}

/// With three `Taps`, the rows are neighbours and so are each three steps. What one pixel selects
/// then serves three rows.
template <int Rows, int Vectors, int Tables, int Taps>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const BitProduct& job, Index first) {
  constexpr int kStepBytes = Vectors * kWidth;
  const std::uint16_t* rows[Rows];
  unroll<Rows>([&](auto r) {
    rows[r] = static_cast<const std::uint16_t*>(job.rows[std::min(first + r, job.row_count - 1)]) +
              job.shift;
  });
  const std::uint8_t* const tables = job.tables;
  const std::uint8_t* panel = job.panel;
  const Index ahead = job.prefetch + first / Rows % Vectors * kWidth;
  for (Index step = 0; step < job.steps;) {
    ByteVec sums[Rows][Vectors];
    unroll<Rows>([&](auto r) { unroll<Vectors>([&](auto v) { sums[r][v] = hn::Zero(Bytes()); }); });
    const Index end = std::min(step + job.steps_per_byte, job.steps);
    do {
      ByteVec weights[Taps][Vectors];
      unroll<Taps>([&](auto t) {
        unroll<Vectors>([&](auto v) {
          weights[t][v] = hn::LoadU(Bytes(), panel + t * kStepBytes + v * kWidth);
        });
      });
      const Index place = job.places[step];
      const std::uint16_t* pixel = rows[0] + place;
      unroll<Rows + Taps - 1>([&](auto i) {
        if constexpr (Taps == 1) pixel = rows[i] + place;
        const ByteVec table = row_for<Tables>(tables, pixel);
        pixel += job.pixel_stride;
        unroll<Taps>([&](auto t) {
          if constexpr (constexpr int r = i - t; r >= 0 && r < Rows) {
            unroll<Vectors>(
                [&](auto v) { sums[r][v] = add_entries(sums[r][v], table, weights[t][v]); });
          }
        });
      });
      __builtin_prefetch(panel + ahead, 0, 2);
      panel += Index{Taps} * kStepBytes;
    } while ((step += Taps) < end);

    // A vector's even bytes are its first half of the filters.
    std::int16_t* const out = job.sums + first * kStepBytes;
    const hn::RebindToUnsigned<Halves> pairs;
    const auto add = [&](Index place, auto part) {
      hn::Store(hn::Load(Halves(), out + place) + hn::BitCast(Halves(), part), Halves(),
                out + place);
    };
    unroll<Rows>([&](auto r) {
      unroll<Vectors>([&](auto v) {
        const auto both = hn::BitCast(pairs, sums[r][v]);
        add(r * kStepBytes + v * kWidth, hn::And(both, hn::Set(pairs, 255)));
        add(r * kStepBytes + v * kWidth + kWidth / 2, hn::ShiftRight<8>(both));
      });
    });
  }
}

template <int Vectors, int Tables>
void multiply_rows(const BitProduct& job) {
  constexpr int kRows = std::min(8, (kRegisters - 2) / Vectors - 1);
  constexpr bool kHasRoomToSlide = (kRows + 3) * Vectors + 2 <= kRegisters;
  for (Index first = 0; first < job.row_count; first += kRows) {
    if constexpr (kHasRoomToSlide) {
      if (job.pixel_stride > 0 && first + kRows <= job.row_count &&
          job.rows[first + kRows - 1] ==
              static_cast<const std::uint16_t*>(job.rows[first]) + (kRows - 1) * job.pixel_stride) {
        multiply_tile<kRows, Vectors, Tables, 3>(job, first);
        continue;
      }
    }
    first + 1 == job.row_count ? multiply_tile<1, Vectors, Tables, 1>(job, first)
                               : multiply_tile<kRows, Vectors, Tables, 1>(job, first);
  }
}

void multiply(const BitProduct& job) {
  unroll<kMostVectors>([&](auto v) {
    if (job.vectors == v + 1) {
      job.planes > 2 ? multiply_rows<v + 1, 2>(job) : multiply_rows<v + 1, 1>(job);
    }
  });
}

[[gnu::flatten]] void widen(const BitWidening& shared) {
  const BitWidening job = shared;
  const hn::Rebind<std::int16_t, Floats> narrow;
  for (Index c = 0; c < job.columns; c += kLanes) {
    const Ints offset = job.offsets == nullptr ? 0 : as_ints(load(job.offsets + c));
    for (Index row = 0; row < job.rows; ++row) {
      const std::int16_t* const sums = job.sums + row * job.sums_stride + c;
      float* const out = job.out + row * job.out_stride + c;
      const Ints so_far = job.offsets == nullptr ? as_ints(load(out)) : offset;
      store(as_lanes(
                ((Ints(hn::PromoteTo(Integers(), hn::Load(narrow, sums))) << job.raise) + so_far) >>
                job.lower),
            out);
    }
  }
}

/// Thresholds are brought to the short sums, which is less work than the reverse.
template <int Count>
[[gnu::flatten]] void compare_with(const BitWidening& shared_sums, const Requantization& shared) {
  const BitWidening sums = shared_sums;
  const Requantization job = shared;
  constexpr Index kHalves = kWidth / 2;
  const hn::Rebind<std::uint8_t, Halves> bytes;
  for (Index column = 0; column < job.columns; column += kHalves) {
    const auto row = [&](Index k, auto convert) {
      const auto part = [&](Index at) {
        at = std::min(at, job.columns);
        const Ints word = as_ints(load(job.thresholds.data + k * job.thresholds.row_stride + at));
        return hn::DemoteTo(hn::Half<Halves>(), Ints(convert(word, at)).raw);
      };
      return hn::Combine(Halves(), part(column + kLanes), part(column));
    };
    const auto as_it_is = [](Ints x, Index /*column*/) { return x; };
    const auto first = row(0, as_it_is);
    const auto step = row(1, as_it_is);
    hn::Vec<Halves> below[Count];
    unroll<Count>([&](auto k) {
      below[k] =
          row(std::min<Index>(k, job.threshold_count - 1) + 2, [&](Ints threshold, Index at) {
            if (k >= job.threshold_count) return Ints(32767);
            const Ints tame = smaller(larger(threshold, -(1 << 28)), 1 << 28);
            return ((tame << sums.lower) - as_ints(load(sums.offsets + at)) - 1) >> sums.raise;
          });
    });
    const Index count = job.columns - column;
    const std::int16_t* from = sums.sums + column;
    for (std::uint8_t *out = job.out + column, *end = out + job.rows * job.out_stride; out != end;
         out += job.out_stride, from += sums.sums_stride) {
      const auto x = hn::Load(Halves(), from);
      auto code = first;
      unroll<Count>([&](auto k) { code = hn::IfThenElse(x > below[k], code + step, code); });
      const auto codes = hn::TruncateTo(bytes, hn::BitCast(hn::RebindToUnsigned<Halves>(), code));
      count >= kHalves ? hn::StoreU(codes, bytes, out)
                       : hn::BlendedStore(codes, hn::FirstN(bytes, count), bytes, out);
    }
  }
}

void compare(const BitWidening& sums, const Requantization& job) {
  const Index count = job.threshold_count;
  (count == 1 ? compare_with<1> : (count <= 3 ? compare_with<3> : compare_with<15>))(sums, job);
}

}  // namespace

extern constinit const Bits kBits{kChunk, kWidth, kMostVectors, pack, multiply, widen, compare};

}  // namespace bitmill::cpu::BITMILL_TARGET
