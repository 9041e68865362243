// A run of cheap elementwise functions, each of the result before it. That stays in registers.
#pragma once

#include "core/dispatch.h"
#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

inline constexpr int kLongBlock = kRegisters * 3 / 4;

/// A piece of a matrix in registers. Where the matrix ends, its last row stands in for the rest.
template <int Rows, int Vectors, class LastLanes>
class Block {
 public:
  Block(const Series& series, Index row, Index column, const LastLanes& last)
      : series_(series), row_(row), column_(column), last_(last) {}

  void run(Index share) {
    with_type(series_.first_bytes, [&]<class T>(Tag<T>) { load<T>(); });
    Interval unfetched = Interval{0, Rows == 1 && series_.ahead.count > 0 ? Vectors * kLanes : 0} +
                         (row_ * series_.out.columns + column_);
    for (const Link* link = series_.links; link != series_.links + series_.count; ++link) {
      if (unfetched.size() > 0) {  // A little with each link: a burst would stall.
        const Index floats = Vectors == kLongBlock ? share : Index{Vectors} * kLanes;
        fetch_ahead(series_.ahead, unfetched.begin, floats);
        unfetched.begin += floats;
      }
      apply_one_of(*link, lanes::Linked{});
    }
    with_type(series_.out_bytes, [&]<class T>(Tag<T>) { store<T>(); });
  }

 private:
  static void with_type(Index bytes, auto&& body) {
    if (bytes == kWordBytes) return body(Tag<float>());
    bytes == 1 ? body(Tag<std::uint8_t>()) : body(Tag<std::uint16_t>());
  }

  /// Calls `body(vector, row, column, lanes)`.
  void for_each(auto&& body) {
    unroll<Rows>([&](auto r) {
      unroll<Vectors - 1>([&](auto v) { body(x_[r][v], r, column_ + v * kLanes, AllLanes()); });
      body(x_[r][Vectors - 1], r, column_ + Index{Vectors - 1} * kLanes, last_);
    });
  }

  template <class T>
  const T* start(const Operand& matrix, int r) const {
    const Index row = r == 0 || row_ + r < series_.out.rows ? row_ + r : series_.out.rows - 1;
    return reinterpret_cast<const T*>(matrix.data) + row * matrix.row_stride;
  }

  template <class T>
  void load() {
    const Operand& first = series_.first;
    if (!first.repeats) {
      for_each([&](Vec& x, auto r, auto at, auto lanes) {
        x = load_lanes(start<T>(first, r) + at, lanes);
      });
    } else if constexpr (std::is_same_v<T, float>) {
      for_each([&](Vec& x, auto r, auto...) { x = load_repeated(start<T>(first, r)); });
    } else {
      for_each([&](Vec& x, auto r, auto...) { x = as_lanes(Ints(*start<T>(first, r))); });
    }
  }

  template <class T>
  void store() {
    const Operand out{series_.out.data, series_.out.row_stride};
    for_each([&](Vec& x, auto r, Index at, auto lanes) {
      store_lanes(x, const_cast<T*>(start<T>(out, r)) + at, lanes);
    });
  }

  template <class... F>
  void apply_one_of(const Link& link, fn::List<F...> /*functions*/) {
    static_cast<void>(
        ((link.function == lanes::Linked::index_of<F>() && (apply<F>(link), true)) || ...));
  }

  template <class F>
  void apply(const Link& link) {
    if constexpr (std::is_same_v<F, lanes::Lookup>) {
      for_each([table = CodeTable(link.table)](Vec& x, auto...) {
        x = as_lanes(Ints(table[as_ints(x)]));
      });
    } else if constexpr (F::arity == 1) {
      for_each([](Vec& x, auto...) { x = apply_to_lanes<F>(x); });
    } else if constexpr (F::arity == 3) {
      const Vec low = load_repeated(start<float>(link.others[0], 0));
      const Vec high = load_repeated(start<float>(link.others[1], 0));
      for_each([&](Vec& x, auto...) { x = apply_to_lanes<F>(x, low, high); });
    } else if (!link.is_second) {
      combine(link.others[0], [](Vec x, Vec other) { return apply_to_lanes<F>(x, other); });
    } else if constexpr (lanes::kEntersEitherWay<F>) {
      combine(link.others[0], [](Vec x, Vec other) { return apply_to_lanes<F>(other, x); });
    }
  }

  void combine(const Operand& other, auto function) {
    if (other.repeats) {
      for_each([&, number = load_repeated(start<float>(other, 0))](Vec& x, auto...) {
        x = function(x, number);
      });
    } else if (Rows > 1 && other.row_stride == 0) {
      for_each([&](Vec& x, auto, Index at, auto lanes) {
        x = function(x, lanes.load(other.data + at));
      });
    } else {
      for_each([&](Vec& x, auto r, Index at, auto lanes) {
        x = function(x, lanes.load(start<float>(other, r) + at));
      });
    }
  }

  const Series& series_;
  Index row_;
  Index column_;
  const LastLanes& last_;
  Vec x_[Rows][Vectors];
};

/// The columns from `first` to `end`, in strips of this many vectors, down all the rows.
template <int Rows, int Vectors, class LastLanes>
[[gnu::flatten, gnu::noinline]] void run_strips(const Series& shared, Index first, Index end) {
  constexpr Index kWidth = Index{Vectors} * kLanes;
  const Series series = shared;
  const Index share = Vectors == kLongBlock && series.ahead.count > 0
                          ? round_up(ceil_div(kWidth, std::max<Index>(series.count, 1)), 16)
                          : 0;
  const LastLanes last((end - first - 1) % kLanes + 1);
  for (Index row = 0; row < series.out.rows; row += Rows) {
    for (Index column = first; column < end; column += kWidth)
      Block<Rows, Vectors, LastLanes>(series, row, column, last).run(share);
  }
}

/// Whether an operand is one number for each row, but not the same one. A block of rows has no room
/// for that.
inline bool varies_by_row_alone(const Series& series) {
  for (const Link* link = series.links; link != series.links + series.count; ++link) {
    for (const Operand& other : link->others) {
      if (other.repeats && other.row_stride != 0) return true;
    }
  }
  return false;
}

inline void run_series(const Series& series) {
  constexpr int kMost = kRegisters == 32 ? 4 : 3;
  constexpr Index kLong = Index{kLongBlock} * kLanes;
  constexpr Index kWide = Index{kMost} * kLanes;
  const Index columns = series.out.columns;
  const bool is_tall = series.out.rows > 2 && !varies_by_row_alone(series);
  const auto run = [&](auto vectors, Index first, Index end) {
    constexpr int kRows = std::min(8, kLongBlock / vectors);
    if (first < end)
      (is_tall ? run_strips<kRows, vectors, FirstLanes>
               : run_strips<1, vectors, FirstLanes>)(series, first, end);
  };
  const Index long_end = columns / kLong * kLong;
  const Index wide_end = columns / kWide * kWide;
  if (long_end > 0) run_strips<1, kLongBlock, AllLanes>(series, 0, long_end);
  run(std::integral_constant<int, kMost>{}, long_end, wide_end);
  unroll<kMost>([&](auto v) {
    if (ceil_div(columns - wide_end, kLanes) == v + 1)
      run(std::integral_constant<int, v + 1>{}, wide_end, columns);
  });
}

}  // namespace bitmill::cpu::BITMILL_TARGET
