// CVM's operators that only move or make elements.
#include "formats/cvm/node.h"
#include "ops/shuffles.h"

namespace bitmill::cvm {
namespace {

using N = Node&;

/// The result has the precision of this input.
template <auto Move, std::size_t Source = 0>
Values moving(N node) {
  Values results{Move(node)};
  node.precisions.assign(results.size(), node.precision(Source));
  return results;
}

Value itself(N node) { return node.input(); }

Index axis_of(N node, std::string_view fallback) {
  return resolve_axis(node.integer("axis", fallback), node.input().rank());
}

Value as_list(Value beside, const Dims& numbers) {
  return integers(beside, {numbers.begin(), numbers.end()});
}

/// In MXNet's notation.
Value reshape_by_codes(N node) {
  const Shape& from = node.input().shape();
  const std::vector<std::optional<Index>> codes = node.entries("shape");
  std::size_t next_code = 0;
  Index cursor = 0;
  const auto code = [&] {
    require(next_code < codes.size() && codes[next_code], "its shape is cut short");
    return *codes[next_code++];
  };
  const auto extent = [&] {
    require(cursor < from.size(), "its shape reads past the end of {}", from);
    return from[cursor++];
  };
  Shape shape;
  while (next_code < codes.size()) {
    const Index next = code();
    if (next == 0 || next == -3) {
      shape.push_back(next == 0 ? extent() : extent() * extent());
    } else if (next == -2) {
      while (cursor < from.size()) shape.push_back(extent());
    } else if (next == -4) {
      const Index whole = extent();
      const Index outer = code();
      const Index inner = code();
      require(outer > 0 || inner > 0, "it cannot split {} into {} and {}", whole, outer, inner);
      shape =
          shape + Shape{outer == -1 ? whole / inner : outer, inner == -1 ? whole / outer : inner};
    } else {
      shape.push_back(next);
      ++cursor;
    }
  }
  return reshaped_to(node.input(), as_list(node.input(), shape));
}

Value expand_dims(N node) {
  const Shape& shape = node.input().shape();
  const Index axis = resolve_axis(node.integer("axis"), shape.size() + 1);
  return reshape(node.input(), shape.first(axis) +
                                   Shape::filled(node.between("num_newaxis", 1, 6, "1"), 1) +
                                   shape.from(axis));
}

Value squeeze_axes(N node) {
  const Dims axes = node.list("axis", "()");
  const Value y =
      make(Squeeze{}, {node.input(), axes.empty() ? Value() : as_list(node.input(), axes)});
  return reshape(y, with_rank(y.shape(), 1));
}

Value permute(N node) {
  const Value x = node.input();
  const Dims order = node.list("axes", "()");
  return order.empty() ? make(ReverseAxes{}, {x})
                       : make(Transpose{to_axes(as_list(x, order), x.rank(), {})}, {x});
}

Value repeat(N node) {
  const Index axis = axis_of(node, "0");
  const Index count = node.between("repeats", 1, 1 << 24);
  const Shape& shape = node.input().shape();
  const Value opened = split_axis(node.input(), axis, 1);
  return reshape(broadcast(opened, opened.shape().with(axis + 1, count)),
                 shape.with(axis, shape[axis] * count));
}

Value tile(N node) {
  const Dims counts = node.list("reps");
  require(!counts.empty() && std::ranges::min(counts) >= 1 && std::ranges::max(counts) <= 4096,
          "reps must be from 1 to 4096, not {}", counts);
  const Value x = reshape(node.input(), with_rank(node.input().shape(), counts.size()));
  return make(Tile{}, {x, as_list(x, with_rank(counts, x.rank()))});
}

/// Python's slices. Short lists go on with 0, the extent and 1, and None is an open end.
Value sliced(N node, std::string_view steps_name) {
  const Value x = node.input();
  const auto starts = node.entries("begin", "0");
  const auto ends = node.entries("end", "1");
  const auto steps = node.entries(steps_name, "()");
  require(std::max({std::ssize(starts), std::ssize(ends), std::ssize(steps)}) <= x.rank(),
          "it has more bounds than {} has axes", x.shape());
  Dims from;
  Dims to;
  Dims by;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    const auto bound = [&](const auto& list, Index if_short, Index if_none) {
      return axis < std::ssize(list) ? list[axis].value_or(if_none) : if_short;
    };
    const Index extent = x.shape()[axis];
    by.push_back(bound(steps, 1, 1));
    from.push_back(bound(starts, 0, by.back() < 0 ? extent : 0));
    to.push_back(bound(ends, extent, by.back() < 0 ? -extent - 1 : extent));
  }
  return make(SliceBetween{}, {x, as_list(x, from), as_list(x, to), {}, as_list(x, by)});
}
Value strided_slice(N node) { return sliced(node, "stride"); }
Value plain_slice(N node) { return sliced(node, "step"); }

Value slice_like(N node) {
  Value x = node.input();
  const Shape& like = node.input(1).shape();
  const Dims axes = node.list("axis", "()");
  require(!axes.empty() || like.size() == x.rank(), "{} and {} differ in rank", x.shape(), like);
  for (const Index given : axes.empty() ? Dims::range(0, x.rank()) : axes) {
    const Index axis = resolve_axis(given, x.rank());
    require(axis < like.size() && like[axis] <= x.shape()[axis], "{} does not fit in {}", like,
            x.shape());
    x = slice(x, axis, 0, like[axis]);
  }
  return x;
}

Values split(N node) {
  const Index axis = axis_of(node, "1");
  const Index extent = node.input().shape()[axis];
  std::vector<std::optional<Index>> cuts = node.entries("indices_or_sections");
  if (node.text("indices_or_sections").find_first_of("([") == std::string_view::npos) {
    const Index count = node.between("indices_or_sections", 1, std::min<Index>(extent, 4096));
    require(extent % count == 0, "{} does not split into {} equal parts", extent, count);
    cuts.clear();
    for (Index part = 1; part < count; ++part) cuts.emplace_back(part * extent / count);
  }
  cuts.emplace_back(extent);
  Values parts;
  for (Index start = 0; const std::optional<Index> cut : cuts) {
    require(cut > start && cut <= extent, "its cuts must rise from 1 to under {}", extent);
    parts.push_back(slice(node.input(), axis, start, *cut - start));
    start = *cut;
  }
  return parts;
}

/// Indices stop at the ends.
Value picked(N node, Value x, Index axis, Value indices) {
  return gather(x, axis, node.clamped(indices, 0, x.shape()[axis] - 1));
}

Value take(N node) {
  if (node.list("axis", "None").empty()) {
    return picked(node, flattened(node.input()), 0, node.input(1));
  }
  return picked(node, node.input(), axis_of(node, "0"), node.input(1));
}

Value look_up(N node) {
  require(node.integer("in_dim") == node.input(1).size(), "its table {} does not fit in_dim",
          node.input(1).shape());
  return picked(node, flattened(node.input(1)), 0, node.input());
}

/// The first axis of the indices numbers the axes of the input.
Value gather_by_rows(N node) {
  const Value x = node.input();
  const Value indices = move_axis(node.input(1), 0, -1);
  const Index count = indices.shape().back();
  require(count <= x.rank(), "{} has under {} axes", x.shape(), count);
  const Value y =
      make(GatherND{}, {x, clamp(as_index(indices), 0, as_list(x, x.shape().first(count)) - 1)});
  return reshape(y, with_rank(y.shape(), 1));
}

/// An extent of 0 is the input's own.
Value broadcast_to(N node) {
  Shape shape = node.list("shape");
  const Shape own = with_rank(node.input().shape(), shape.size());
  for (Index axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = shape[axis] == 0 ? own[axis] : shape[axis];
  }
  return broadcast(node.input(), shape);
}

/// `axis` lists the axes of the result that the input lacks.
Value expand_like(N node) {
  const Shape& like = node.input(1).shape();
  const Dims listed = to_axes(as_list(node.input(), node.list("axis", "()")), like.size(), {});
  const Dims axes = node.flag("exclude", false) ? other_axes(listed, like.size()) : listed;
  const bool has_them = axes.empty() || node.input().rank() == like.size();
  return broadcast(
      has_them ? node.input() : make(Unsqueeze{}, {node.input(), as_list(node.input(), axes)}),
      like);
}

Value flatten(N node) { return make(Flatten{}, {node.input()}); }
Value reshape_like(N node) { return reshape(node.input(), node.input(1).shape()); }
Value flip(N node) {
  return make(Reverse{}, {node.input(), as_list(node.input(), node.list("axis", "0"))});
}

Value concatenate(N node) {
  const Values parts = node.inputs();
  node.precisions = {node.largest_precision()};
  return concat(node.integer("axis", "1"), parts);
}

Value full(N node, Index number) {
  node.expect("dtype", {"int32"});
  return broadcast(node.scalar(number), node.list("shape"));
}

Value full_like(N node, Index number) {
  return broadcast(node.scalar(number), node.input().shape());
}

}  // namespace

Translations tensor_operators() {
  return {
      {"__undef__", moving<itself>},
      {"broadcast_to", moving<broadcast_to>},
      {"concatenate", concatenate},
      {"copy", moving<itself>},
      {"cvm_lut", moving<look_up, 1>},
      {"expand_dims", moving<expand_dims>},
      {"expand_like", moving<expand_like>},
      {"flatten", moving<flatten>},
      {"flip", moving<flip>},
      {"full", [](N n) { return full(n, n.integer("fill_value")); }},
      {"full_like", [](N n) { return full_like(n, n.integer("fill_value")); }},
      {"gather_nd", moving<gather_by_rows>},
      {"ones", [](N n) { return full(n, 1); }},
      {"ones_like", [](N n) { return full_like(n, 1); }},
      {"repeat", moving<repeat>},
      {"reshape", moving<reshape_by_codes>},
      {"reshape_like", moving<reshape_like>},
      {"slice", moving<plain_slice>},
      {"slice_like", moving<slice_like>},
      {"split", moving<split>},
      {"squeeze", moving<squeeze_axes>},
      {"strided_slice", moving<strided_slice>},
      {"take", moving<take>},
      {"tile", moving<tile>},
      {"transpose", moving<permute>},
      {"zeros", [](N n) { return full(n, 0); }},
      {"zeros_like", [](N n) { return full_like(n, 0); }},
  };
}

}  // namespace bitmill::cvm
