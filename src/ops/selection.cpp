#include "ops/selection.h"

#include <array>
#include <numeric>

#include "core/dispatch.h"
#include "ops/notation.h"

namespace bitmill {
namespace {

/// A total order, with NaN above everything.
template <class T>
bool is_below(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

std::vector<Index> counting(Index count) {
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Tensor list(const std::vector<Index>& numbers) {
  return Tensor::of({std::ssize(numbers)}, numbers);
}

struct Box {
  Box(const float* numbers, bool centred) {
    for (const int axis : {0, 1}) {
      const float a = numbers[axis];
      const float b = numbers[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float overlap(const Box& other) const {
    float shared = 1;
    for (const int axis : {0, 1}) {
      shared *= std::max(
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.F);
    }
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

}  // namespace

std::vector<TensorType> TopK::infer(Value x, Value count) const {
  require_number(x.dtype());
  require_rank(x, 1);
  const Index k = to_integer(count);
  require(k >= 0 && k <= x.shape().back(), "cannot take {} of {} elements", k, x.shape().back());
  const Shape shape = x.shape().with(x.rank() - 1, k);
  return {{x.dtype(), shape}, {DType::i64, shape}};
}

void TopK::evaluate(const Tensor& x, const Tensor& /*count*/, const Tensor& values,
                    const Tensor& indices) const {
  const Index length = x.shape().back();
  const Index k = values.shape().back();
  std::vector<Index> order(length);
  dispatch_number(x.dtype(), [&]<class T>(Tag<T>) {
    for (Index line = 0; line < x.size() / length; ++line) {
      const T* row = x.data<T>() + line * length;
      const auto comes_first = [&](Index a, Index b) {
        if (is_below(row[a], row[b])) return !largest;
        return is_below(row[b], row[a]) ? largest : a < b;
      };
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + k, order.end(), comes_first);
      std::copy_n(order.begin(), k, indices.data<Index>() + line * k);
      std::transform(order.begin(), order.begin() + k, values.data<T>() + line * k,
                     [&](Index i) { return row[i]; });
    }
  });
}

std::vector<Tensor> DistinctRows::run(const Tensor& x, const Runner& /*runner*/) const {
  const Tensor numbers = is_number(x.dtype()) ? x : convert(x, DType::f32);
  const Index width = x.shape()[1];
  std::vector<Index> order = counting(x.shape()[0]);
  std::vector<std::span<const Index>> runs;  // Of equal rows, within `order`.
  dispatch_number(numbers.dtype(), [&]<class T>(Tag<T>) {
    const auto row = [&](Index i) { return numbers.values<T>().subspan(i * width, width); };
    const auto below = [&](Index a, Index b) {
      return std::ranges::lexicographical_compare(row(a), row(b), is_below<T>);
    };
    std::ranges::stable_sort(order, below);
    for (auto first = order.begin(); first != order.end(); first += std::ssize(runs.back())) {
      runs.emplace_back(first, std::upper_bound(first, order.end(), *first, below));
    }
  });
  if (!sorted) std::ranges::sort(runs, {}, [](std::span<const Index> run) { return run[0]; });

  std::vector<Index> firsts;
  std::vector<Index> kinds(order.size());
  std::vector<Index> counts;
  for (const std::span<const Index> run : runs) {
    for (const Index i : run) kinds[i] = std::ssize(firsts);
    firsts.push_back(run[0]);
    counts.push_back(std::ssize(run));
  }
  return {list(firsts), list(kinds), list(counts)};
}

Tensor NonMaxSuppression::run(const Tensor& boxes, const Tensor& scores, const Tensor& most,
                              const Tensor& most_overlap, const Tensor& least_score,
                              const Runner& /*runner*/) const {
  const Shape& shape = scores.shape();
  require(scores.rank() == 3 && boxes.shape() == Shape{shape[0], shape[2], 4},
          "boxes {} do not fit scores {}", boxes.shape(), shape);
  const auto limit = only_element<Index>(most);
  const auto overlap_limit = only_element<float>(most_overlap);
  const auto score_limit = only_element<float>(least_score);

  std::vector<Index> rows;
  std::vector<Index> candidates;
  std::vector<Box> kept;
  for_each_index(shape.first(2), [&](const Dims& index) {
    const float* score = scores.data<float>() + (index[0] * shape[1] + index[1]) * shape[2];
    candidates.clear();
    kept.clear();
    for (Index i = 0; i < shape[2]; ++i) {
      if (score[i] > score_limit) candidates.push_back(i);
    }
    std::ranges::stable_sort(candidates, std::greater(), [&](Index i) { return score[i]; });
    for (const Index i : candidates) {
      if (std::ssize(kept) >= limit) break;
      const Box box(boxes.data<float>() + (index[0] * shape[2] + i) * 4, centred);
      if (std::ranges::any_of(kept,
                              [&](const Box& other) { return box.overlap(other) > overlap_limit; }))
        continue;
      kept.push_back(box);
      rows.insert(rows.end(), {index[0], index[1], i});
    }
  });
  return Tensor::of({std::ssize(rows) / 3, 3}, rows);
}

}  // namespace bitmill
