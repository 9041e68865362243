// From a tile of integer sums to codes. Each form has a loop of its own, since a series would take
// longer over it than a small layer does over its products.
#pragma once

#include "cpu/kernels/integers.h"

namespace bitmill::cpu::BITMILL_TARGET {

template <Rescaling::Form Form>
class Rescaler {
 public:
  explicit Rescaler(const Rescaling& stage)
      : bounds{stage.zero, stage.low, stage.high},
        factors_(stage.factors),
        offsets_(stage.offsets),
        addend_(stage.addend),
        addend_factor_(stage.addend_factor) {}

  struct Column {
    Vec factor;
    Vec offset;
  };
  Column at(Index column) const { return {load(factors_ + column), load(offsets_ + column)}; }

  /// The result, still without its zero point and its bounds. A float far below zero gives the
  /// lowest int32.
  Ints steps(Ints x, const Column& column, Index position, auto lanes) const {
    const Vec factor = column.factor;
    if constexpr (Form == Rescaling::Form::multiplied) {
      return smaller(fn::MultiplyHigh::apply(x, as_ints(factor)), 256);
    }
    if constexpr (Form == Rescaling::Form::fixed_point) {
      return smaller(fn::RoundingShift::apply(fn::MultiplyHigh::apply(x, as_ints(factor)),
                                              as_ints(column.offset)),
                     256);
    }
    if constexpr (Form == Rescaling::Form::float64)
      return smaller(fn::MultiplyByFloat64::apply(x, as_ints(factor), as_ints(column.offset)), 256);
    Vec y = to_real(x) * factor;
    if constexpr (Form == Rescaling::Form::with_addend)
      y = y + to_real(as_ints(load_lanes(addend_ + position, lanes))) * addend_factor_;
    if constexpr (Form != Rescaling::Form::scaled) y = y + column.offset;
    // Against a positive bound, floats compare as their bits do. Integer units have more time for
    // it.
    return to_whole(as_lanes(smaller(as_ints(y), as_ints(256.F))));
  }

  Ints code(Ints x, const auto&... place) const { return bounds.code(steps(x, place...)); }

  CodeBounds bounds;

 private:
  const float* factors_;
  const float* offsets_;
  const std::uint8_t* addend_;
  Vec addend_factor_;
};

/// `Vectors` vectors from column `first` on, down all the rows. `prepare(column)` gives a function
/// of (sums, position, lanes).
template <int Vectors>
void requantize_strip(const Requantization& job, Index first, const CodeBounds& bounds,
                      const auto& prepare) {
  const auto steps = [&]<int... V>(std::integer_sequence<int, V...>) {
    return std::array{prepare(first + V * kLanes)...};
  }
  (std::make_integer_sequence<int, Vectors>());
  const Index count = std::min(job.columns - first, Index{Vectors} * kLanes);
  const FirstLanes last(count - Index{Vectors - 1} * kLanes);
  const float* sums = job.sums + first;
  for (Index position = first, end = job.rows * job.out_stride; position < end;
       position += job.out_stride, sums += job.sums_stride) {
    Ints results[Vectors];
    unroll<Vectors>([&](auto v) {
      const auto one = [&](auto lanes) {
        return steps[v](as_ints(load(sums + v * kLanes)), position + v * kLanes, lanes);
      };
      results[v] = v + 1 < Vectors ? one(AllLanes()) : one(last);
    });
    store_codes(results, bounds, job.out + position, count);
  }
}

void requantize_with(const Requantization& job, const CodeBounds& bounds, const auto& prepare) {
  for (Index first = 0; first < job.columns; first += Index{4} * kLanes) {
    const Index vectors = ceil_div(job.columns - first, kLanes);
    unroll<4>([&](auto v) {
      if (std::min<Index>(vectors, 4) == v + 1)
        requantize_strip<v + 1>(job, first, bounds, prepare);
    });
  }
}

template <Rescaling::Form Form>
[[gnu::flatten, gnu::noinline]] void requantize_as(const Requantization& shared) {
  const Requantization job = shared;
  const Rescaler<Form> first(job.first);
  if (job.table != nullptr) {
    const CodeTable table(job.table);
    requantize_with(job, {0, 0, 255}, [&](Index column) {
      return [&, one = first.at(column)](Ints x, auto... place) {
        return Ints(table[first.code(x, one, place...)]);
      };
    });
  } else if (job.second.factors != nullptr) {
    const Rescaler<Rescaling::Form::with_addend> second(job.second);
    requantize_with(job, second.bounds, [&](Index column) {
      return [&, one = first.at(column), two = second.at(column)](Ints x, auto... place) {
        return second.steps(first.code(x, one, place...), two, place...);
      };
    });
  } else {
    requantize_with(job, first.bounds, [&](Index column) {
      return [&, one = first.at(column)](Ints x, auto... place) {
        return first.steps(x, one, place...);
      };
    });
  }
}

/// So many thresholds stay in registers; 0 stands for any number.
template <int Count>
[[gnu::flatten, gnu::noinline]] void compare(const Requantization& shared) {
  const Requantization job = shared;
  requantize_with(job, {0, 0, 255}, [&](Index column) {
    const auto row = [&, column](Index k) {
      return as_ints(load(job.thresholds.data + k * job.thresholds.row_stride + column));
    };
    std::array<Ints, Count> below;
    unroll<Count>([&](auto k) { below[k] = row(k + 2) - 1; });
    return [&, row, below, first = row(0), step = row(1)](Ints x, auto... /*place*/) {
      Ints code = first;
      unroll<Count>([&](auto k) { code = add_if_greater(code, step, x, below[k]); });
      for (Index k = 0; Count == 0 && k < job.threshold_count; ++k)
        code = add_if_greater(code, step, x + 1, row(k + 2));
      return code;
    };
  });
}

inline void requantize(const Requantization& job) {
  if (job.threshold_count == 1) return compare<1>(job);
  if (job.threshold_count == 3) return compare<3>(job);
  if (job.threshold_count > 0) return compare<0>(job);
  unroll<static_cast<int>(Rescaling::Form::float64) + 1>([&](auto form) {
    if (static_cast<int>(job.first.form) == form)
      requantize_as<static_cast<Rescaling::Form>(form.value)>(job);
  });
}

}  // namespace bitmill::cpu::BITMILL_TARGET
