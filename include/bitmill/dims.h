#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string>

namespace bitmill {

using Index = std::int64_t;

inline constexpr Index kMaxRank = 12;

/// One number for each axis of a tensor: its shape, its strides, or an order of axes.
/// Stored inline; growing past `kMaxRank` throws.
class Dims {
 public:
  using value_type = Index;

  Dims() = default;
  Dims(std::initializer_list<Index> values) : Dims(values.begin(), values.end()) {}
  template <std::input_iterator Iterator>
  Dims(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<Index>(*first));
  }

  static Dims filled(Index size, Index value);
  /// first, first + 1, ..., last - 1.
  static Dims range(Index first, Index last);

  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Index* begin() { return values_.data(); }
  Index* end() { return begin() + size_; }
  const Index* begin() const { return values_.data(); }
  const Index* end() const { return begin() + size_; }
  Index& operator[](Index axis) { return begin()[axis]; }
  Index operator[](Index axis) const { return begin()[axis]; }
  Index& back() { return end()[-1]; }
  Index back() const { return end()[-1]; }

  void push_back(Index value) {
    if (size_ == kMaxRank) throw_too_long();
    values_[size_++] = value;
  }

  Dims slice(Index first, Index last) const { return {begin() + first, begin() + last}; }
  Dims first(Index count) const { return slice(0, count); }
  Dims from(Index axis) const { return slice(axis, size_); }
  /// A copy with one entry replaced.
  Dims with(Index axis, Index value) const;
  /// Entry i of the result is entry `axes[i]`.
  Dims pick(const Dims& axes) const;
  bool contains(Index value) const { return std::find(begin(), end(), value) != end(); }
  /// Throws if it overflows.
  Index product() const;

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  [[noreturn]] static void throw_too_long();

  std::array<Index, kMaxRank> values_{};
  Index size_ = 0;
};

using Shape = Dims;

/// Concatenation.
Dims operator+(Dims a, const Dims& b);

/// "[1, 3, 224, 224]".
std::string to_string(const Dims& dims);

}  // namespace bitmill
