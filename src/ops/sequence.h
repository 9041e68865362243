// Lists of tensors. A list is itself a uint8 tensor, so it passes through branches and loops like
// any other value: its items lie end to end, each after its type. A negative position counts from
// the end.
#pragma once

#include "graph/graph.h"

namespace bitmill {

struct MakeSequence {
  static constexpr std::string_view name = "MakeSequence";

  Tensor run(std::span<const Tensor> items, const Runner& runner) const;
};

/// `lengths` is a list, or one length for all the parts but a shorter last one.
struct SplitToSequence {
  static constexpr std::string_view name = "SplitToSequence";
  Index axis = 0;
  bool keep_axis = true;
  BITMILL_ATTRIBUTES(axis, keep_axis);

  Tensor run(const Tensor& x, const Tensor& lengths, const Runner& runner) const;
};

/// One item of a `SplitToSequence`, as a view.
struct PartAt {
  static constexpr std::string_view name = "PartAt";
  static constexpr int first_known_input = 1;
  SplitToSequence split;
  BITMILL_ATTRIBUTES(split);

  Value expand(Value x, Value lengths, Value position) const;
};

struct SequenceAt {
  static constexpr std::string_view name = "SequenceAt";

  Tensor run(const Tensor& sequence, const Tensor& position, const Runner& runner) const;
};

struct SequenceLength {
  static constexpr std::string_view name = "SequenceLength";

  Tensor run(const Tensor& sequence, const Runner& runner) const;
};

/// Takes (sequence, position, item) and inserts the item; without one, erases what is there.
struct EditSequence {
  static constexpr std::string_view name = "EditSequence";

  Tensor run(std::span<const Tensor> inputs, const Runner& runner) const;
};

struct JoinSequence {
  static constexpr std::string_view name = "JoinSequence";
  Index axis = 0;
  bool new_axis = false;
  BITMILL_ATTRIBUTES(axis, new_axis);

  Tensor run(const Tensor& sequence, const Runner& runner) const;

  /// The same for items that are known.
  Value join(Values items) const;
};

}  // namespace bitmill
