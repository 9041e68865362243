#include "ops/sequence.h"
#include <cstring>
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

/// What stands before an item's elements, which are padded to a multiple of its alignment.
struct Header {
  Index dtype;
  Index rank;
  std::array<Index, kMaxRank> extents;
};

Index room_for(const TensorType& type) {
  return Index{sizeof(Header)} + round_up(type.bytes(), alignof(Header));
}

Tensor encode(std::span<const Tensor> items) {
  Index bytes = 0;
  for (const Tensor& item : items) bytes += room_for(item.type());
  Tensor sequence({DType::u8, {bytes}});
  std::ranges::fill(sequence.bytes(), std::byte{0});
  for (std::byte* next = sequence.raw(); const Tensor& item : items) {
    Header header{static_cast<Index>(item.dtype()), item.rank(), {}};
    std::ranges::copy(item.shape(), header.extents.begin());
    std::memcpy(next, &header, sizeof header);
    std::ranges::copy(item.bytes(), next + sizeof header);
    next += room_for(item.type());
  }
  return sequence;
}

/// The items borrow the sequence's memory. A model can pass any tensor here, so nothing is trusted.
std::vector<Tensor> decode(const Tensor& sequence) {
  const auto check = [&](bool holds) { require(holds, "{} is not a sequence", sequence.type()); };
  check(sequence.dtype() == DType::u8);
  std::vector<Tensor> items;
  for (std::span<std::byte> rest = sequence.bytes(); !rest.empty();) {
    Header header{};
    check(rest.size() >= sizeof header);
    std::memcpy(&header, rest.data(), sizeof header);
    check(header.dtype >= 0 && header.dtype <= static_cast<Index>(DType::f64) && header.rank >= 0 &&
          header.rank <= kMaxRank);
    const TensorType type{static_cast<DType>(header.dtype),
                          {header.extents.begin(), header.extents.begin() + header.rank}};
    check(room_for(type) <= std::ssize(rest));
    items.emplace_back(type, rest.data() + sizeof header);
    rest = rest.subspan(room_for(type));
  }
  return items;
}

Index place_in(const Tensor& position, Index count) {
  require(position.size() == 1, "expected one position, found {}", position.type());
  return read_index(position, 0, count);
}

std::vector<Interval> parts_of(Index extent, const Tensor& lengths) {
  const Tensor given = convert(lengths, DType::i64);
  std::vector<Interval> parts;
  Index start = 0;
  for (Index i = 0; given.rank() == 0 ? start < extent : i < given.size(); ++i) {
    const Index length =
        given.rank() == 0 ? std::min(*given.data<Index>(), extent - start) : given.data<Index>()[i];
    require(length >= (given.rank() == 0 ? 1 : 0) && length <= extent - start,
            "a part of {} does not fit an axis of {}", length, extent);
    start = parts.emplace_back(Interval{start, start + length}).end;
  }
  require(start == extent, "the lengths add up to {}, but the axis has {}", start, extent);
  return parts;
}

Shape part_shape(const SplitToSequence& split, const Shape& part) {
  return split.keep_axis
             ? part
             : part.pick(other_axes({resolve_axis(split.axis, part.size())}, part.size()));
}

}  // namespace

Tensor MakeSequence::run(std::span<const Tensor> items, const Runner& /*runner*/) const {
  return encode(items);
}

Tensor SplitToSequence::run(const Tensor& x, const Tensor& lengths,
                            const Runner& /*runner*/) const {
  const Index along = resolve_axis(axis, x.rank());
  std::vector<Tensor> items;
  for (const Interval part : parts_of(x.shape()[along], lengths)) {
    const Tensor item =
        copy_view(x, Layout::dense(x.shape()).sliced(along, part.begin, part.size()));
    items.push_back(item.reshaped(part_shape(*this, item.shape())));
  }
  return encode(items);
}

Value PartAt::expand(Value x, Value lengths, Value position) const {
  const Index along = resolve_axis(split.axis, x.rank());
  const std::vector<Interval> parts = parts_of(x.shape()[along], lengths.constant()->load());
  const Interval part = parts[place_in(position.constant()->load(), std::ssize(parts))];
  const Value item = slice(x, along, part.begin, part.size());
  return reshape(item, part_shape(split, item.shape()));
}

Tensor SequenceAt::run(const Tensor& sequence, const Tensor& position,
                       const Runner& /*runner*/) const {
  const std::vector<Tensor> items = decode(sequence);
  return own_copy(items[place_in(position, std::ssize(items))]);
}

Tensor SequenceLength::run(const Tensor& sequence, const Runner& /*runner*/) const {
  return Tensor::of<Index>({}, {std::ssize(decode(sequence))});
}

Tensor EditSequence::run(std::span<const Tensor> inputs, const Runner& /*runner*/) const {
  std::vector<Tensor> items = decode(inputs[0]);
  const bool inserts = inputs.size() > 2;
  const bool appends = inserts && only_element<Index>(inputs[1]) == std::ssize(items);
  const auto place = appends ? items.end() : items.begin() + place_in(inputs[1], std::ssize(items));
  inserts ? items.insert(place, inputs[2]) : items.erase(place);
  return encode(items);
}

Tensor JoinSequence::run(const Tensor& sequence, const Runner& /*runner*/) const {
  Graph graph;
  Values items;
  for (const Tensor& item : decode(sequence)) items.push_back(graph.constant(item));
  require(!items.empty(), "the sequence is empty");
  return join(items).constant()->load();
}

Value JoinSequence::join(Values items) const {
  for (Value& item : items) {
    if (new_axis) item = make(Unsqueeze{}, {item, integers(item, {axis})});
  }
  return make(Concat{axis}, items);
}

}  // namespace bitmill
