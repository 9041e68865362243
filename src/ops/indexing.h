// Operators that read elements by position, or that find positions.
// An index counts from the end if it is negative, and is an error if it is out of range.
#pragma once

#include "core/arithmetic.h"
#include "graph/graph.h"

namespace bitmill {

/// Element `position` of `indices`, as a place on an axis of length `extent`.
Index read_index(const Tensor& indices, Index position, Index extent);

/// y[a..., i..., b...] = x[a..., indices[i...], b...], where `axis` comes after the a's.
struct Gather {
  static constexpr std::string_view name = "Gather";
  Index axis = 0;
  void attributes(auto&& visit) { visit("axis", axis); }

  TensorType infer(Value x, Value indices) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const;

  /// How many rows the result has, where a row is all the b's.
  Index row_count(const Shape& x, const Shape& indices) const;
  void copy_rows(const Tensor& x, const Tensor& indices, const Tensor& y, Interval rows) const;
};

/// y[i...] = x[i..., but indices[i...] along `axis`].
struct GatherElements {
  static constexpr std::string_view name = "GatherElements";
  Index axis = 0;
  void attributes(auto&& visit) { visit("axis", axis); }

  TensorType infer(Value x, Value indices) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const;
};

/// y[batch..., i..., b...] = x[batch..., indices[batch..., i..., :], b...].
struct GatherND {
  static constexpr std::string_view name = "GatherND";
  Index batch_axes = 0;
  void attributes(auto&& visit) { visit("batch_axes", batch_axes); }

  TensorType infer(Value x, Value indices) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& y) const;
};

/// Zeroes the elements of each matrix below (or above) a diagonal, which is the main one if absent.
struct Triangle {
  static constexpr std::string_view name = "Triangle";
  bool upper = true;
  void attributes(auto&& visit) { visit("upper", upper); }

  Value expand(Value x, Value diagonal) const;
};

/// The indices of the true elements, as [rank, size] with room to spare, and how many there are.
struct FindTrue {
  static constexpr std::string_view name = "FindTrue";

  int result_count() const { return 2; }
  std::vector<TensorType> infer(Value x) const;
  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& count) const;
};

/// The indices of the elements that are not zero, as [rank, count].
struct NonZero {
  static constexpr std::string_view name = "NonZero";

  Value expand(Value x) const;
};

}  // namespace bitmill
