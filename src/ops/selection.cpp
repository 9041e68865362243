#include "ops/selection.h"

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

TensorType SearchSorted::infer(Value sorted, Value values) const {
  require_rank(sorted, 1);
  const Index rank = sorted.rank();
  require(rank == 1 || (values.rank() == rank &&
                        values.shape().first(rank - 1) == sorted.shape().first(rank - 1)),
          "bounds {} do not fit values {}", sorted.shape(), values.shape());
  return {DType::i64, values.shape()};
}

void SearchSorted::evaluate(const Tensor& sorted, const Tensor& values, const Tensor& y) const {
  const DType common =
      is_float(sorted.dtype()) || is_float(values.dtype()) ? DType::f64 : DType::i64;
  const Tensor bounds = convert(sorted, common);
  const Tensor x = convert(values, common);
  const Index length = sorted.shape().back();
  const Index per_list = sorted.rank() == 1 ? x.size() : x.shape().back();
  dispatch_number(common, [&]<class T>(Tag<T>) {
    for (Index i = 0; const T value : x.values<T>()) {
      const T* first = bounds.data<T>() + i / per_list * length;
      const auto counts = [&](T bound) {
        return count_equal ? !is_below(value, bound) : is_below(bound, value);
      };
      y.data<Index>()[i++] = std::partition_point(first, first + length, counts) - first;
    }
  });
}

}  // namespace bitmill
