// One operator of a CVM graph, as its translation sees it. Every tensor is typed, and int32.
#pragma once

#include <bit>

#include "cost/weights.h"
#include "formats/cvm/attributes.h"
#include "formats/operands.h"
#include "ops/ranges.h"

namespace bitmill::cvm {

/// The largest size of a value of this precision.
constexpr Index reach(Index precision) { return (Index{1} << (precision - 1)) - 1; }

constexpr Index bits(Index number) {
  return static_cast<Index>(std::bit_width<std::uint64_t>(number));
}

struct Entry {
  Value value;
  Index precision = 0;
};

class Node : public Attributes {
 public:
  using Scalars = std::function<Value(Index)>;

  /// `scalars` gives a number that does not fold, so that range analysis sees what follows from it.
  Node(Attributes attributes, std::vector<Entry> inputs, Ranges& ranges, Scalars scalars)
      : Attributes(std::move(attributes)),
        inputs_(std::move(inputs)),
        ranges_(ranges),
        scalars_(std::move(scalars)) {}

  Value input(std::size_t index = 0) { return entry(index).value; }
  /// An input that must have this rank.
  Value input(std::size_t index, Index rank) {
    require(input(index).rank() == rank, "input {} must have {} axes, but is {}", index, rank,
            input(index).shape());
    return input(index);
  }
  Values inputs() {
    Values all{input()};
    while (all.size() < inputs_.size()) all.push_back(input(all.size()));
    return all;
  }
  Index precision(std::size_t index = 0) { return entry(index).precision; }
  Index largest_precision() const {
    return std::ranges::max(inputs_, {}, &Entry::precision).precision;
  }
  void require_all_inputs_read() const {
    require(read_ == inputs_.size(), "it takes {} inputs, not {}", read_, inputs_.size());
  }

  Bounds bounds(Value x) const { return ranges_.of(x); }
  Value scalar(Index number) const { return scalars_(number); }

  /// A clamp, unless `x` cannot leave the bounds.
  Value clamped(Value x, Index low, Index high) const {
    return bounds(x).within({low, high}) ? x : clamp(x, low, high);
  }
  Value saturated(Value x, Index precision) const {
    return clamped(x, -reach(precision), reach(precision));
  }

  /// The same numbers, by way of bytes if they fit. That leads to the int8 kernels.
  Value through_bytes(Value x) const {
    const bool is_from_bytes =
        made_by<Convert>(x) != nullptr && size_of(x.node().inputs[0].dtype()) == 1;
    return is_from_bytes || !bounds(x).within({-128, 127})
               ? x
               : convert(to_code(x, 128), DType::i32) - 128;
  }

  /// Of each result. Where the format has no rule, range analysis gives it.
  std::vector<Index> precisions;
  std::optional<Weight> weight;  ///< If its row of the table is no plain number.

 private:
  const Entry& entry(std::size_t index) {
    require(index < inputs_.size(), "input {} is missing", index);
    read_ = std::max(read_, index + 1);
    return inputs_[index];
  }

  std::vector<Entry> inputs_;
  std::size_t read_ = 0;
  Ranges& ranges_;
  Scalars scalars_;
};

using Translation = TranslationOf<Node>;
using Translations = std::map<std::string_view, Translation>;

Translations arithmetic_operators();
Translations network_operators();
Translations tensor_operators();

}  // namespace bitmill::cvm
