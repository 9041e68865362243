#include "ops/selection.h"

#include <numeric>

#include "core/dispatch.h"
#include "ops/boxes.h"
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

Box box_of(const float* numbers, bool centred) {
  Box box;
  for (const int axis : {0, 1}) {
    const float a = numbers[axis];
    const float b = numbers[axis + 2];
    box.low[axis] = centred ? a - b / 2 : std::min(a, b);
    box.high[axis] = centred ? a + b / 2 : std::max(a, b);
  }
  return box;
}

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
  const Index count = shape[2];
  const Suppression suppression{only_element<float>(least_score), only_element<float>(most_overlap),
                                count, only_element<Index>(most)};
  std::vector<Index> rows;
  std::vector<Box> decoded(count);
  for (Index batch = 0; batch < shape[0]; ++batch) {
    for (Index i = 0; i < count; ++i) {
      decoded[i] = box_of(boxes.data<float>() + (batch * count + i) * 4, centred);
    }
    for (Index label = 0; label < shape[1]; ++label) {
      for (const Index i : suppression.apply(
               decoded, scores.data<float>() + (batch * shape[1] + label) * count, 1)) {
        rows.insert(rows.end(), {batch, label, i});
      }
    }
  }
  return Tensor::of({std::ssize(rows) / 3, 3}, rows);
}

TensorType GreedyDecoder::infer(Value scores, Value mask) const {
  require_float32(scores);
  require_float32(mask);
  require(scores.rank() == 3 && scores.shape()[2] > 0 && mask.shape() == scores.shape().first(2),
          "mask {} does not fit scores {}", mask.shape(), scores.shape());
  return {DType::f32, {scores.shape()[1], scores.shape()[0], 1, 1}};
}

void GreedyDecoder::evaluate(const Tensor& scores, const Tensor& mask, const Tensor& y) const {
  const Index steps = scores.shape()[0];
  const Index batch = scores.shape()[1];
  const Index classes = scores.shape()[2];
  std::ranges::fill(y.values<float>(), -1);
  for (Index sample = 0; sample < batch; ++sample) {
    float* next = y.data<float>() + sample * steps;
    Index previous = -1;
    for (Index t = 0; t < steps && mask.data<float>()[t * batch + sample] != 0; ++t) {
      const float* row = scores.data<float>() + (t * batch + sample) * classes;
      const Index best = std::max_element(row, row + classes) - row;
      const bool repeats = std::exchange(previous, best) == best;
      if (best != classes - 1 && !(merge_repeats && repeats)) *next++ = static_cast<float>(best);
    }
  }
}

}  // namespace bitmill
