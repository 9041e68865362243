// CVM's layers, reductions and detection operators.
#include "formats/cvm/node.h"
#include "ops/convolution.h"
#include "ops/cvm_boxes.h"
#include "ops/product.h"

namespace bitmill::cvm {
namespace {

using N = Node&;

/// For sums of `depth` products, with their channels last.
Value with_bias(N node, Value sums, Index depth, Weight (*weigh)(Index, bool)) {
  require(std::max(node.precision(0), node.precision(1)) <= 8,
          "its input and weights must have at most 8 bits, not {} and {}", node.precision(0),
          node.precision(1));
  const bool has_bias = node.flag("use_bias", true);
  const Index precision = node.precision(0) + node.precision(1) + bits(depth);
  node.weight = weigh(depth, has_bias);
  node.precisions = {has_bias ? std::max(precision, node.precision(2)) + 1 : precision};
  if (!has_bias) return sums;
  require(node.input(2).shape() == Shape{sums.shape().back()},
          "its bias {} does not fit {} channels", node.input(2).shape(), sums.shape().back());
  return sums + node.input(2);
}

template <bool Transposed>
Value convolution(N node) {
  node.expect("layout", {"NCHW"});
  node.expect("kernel_layout", {"OIHW"});
  node.expect("out_layout", {"__undef__", "NCHW"});
  node.expect("out_dtype", {"same", "int32"});
  const Dims pads = node.pair("padding", 0, "0");
  const Window window{node.pair("strides", 1, "1"), node.pair("dilation", 1, "1"), pads, pads};
  const Index groups = node.between("groups", 1, reach(32), "1");
  const Value x = channels_last(node.input(0, 4));
  const Value weights = node.input(1, 4);
  Value sums;
  if (Transposed) {
    sums = make(TransposedConvolution{window, groups, node.pair("output_padding", 0, "0")},
                {node.through_bytes(x), node.through_bytes(weights), {}});
  } else if (weights.shape() == Shape{groups, 1, 1, 1} && x.shape().back() == groups &&
             pads == Dims{0, 0} && window.strides == Dims{1, 1}) {
    sums = x * reshape(weights, {groups});  // So a batch norm is written.
  } else {
    sums = make(Convolution{window, groups}, {node.through_bytes(x), node.through_bytes(weights)});
  }
  require(node.integer("channels") == sums.shape().back() &&
              node.list("kernel_size") == weights.shape().from(2),
          "its weights {} do not fit its channels and kernel_size", weights.shape());
  const Value y = with_bias(node, sums, weights.shape().from(1).product(), Weight::convolution);
  if (Transposed) node.precisions.clear();
  return channels_first(y);
}

Value dense(N node) {
  const Value weights = node.input(1, 2);
  require(node.integer("units") == weights.shape()[0], "its weights {} do not fit its units",
          weights.shape());
  const Value sums = make(MatMul{}, {node.through_bytes(node.input(0, 2)),
                                     transpose(node.through_bytes(weights), {1, 0})});
  return with_bias(node, sums, weights.shape()[1], Weight::dense);
}

Value product(N node) {
  const auto side = [&](std::size_t i, std::string_view flag) {
    return transposed_if(node.flag(flag, false), node.through_bytes(node.input(i)));
  };
  return make(Dot{}, {side(0, "transpose_a"), side(1, "transpose_b")});
}

Value pooled(N node, const Pool& pool) {
  node.expect("layout", {"NCHW"});
  node.precisions = {node.precision()};
  return channels_first(make(pool, {node.through_bytes(channels_last(node.input(0, 4)))}));
}

Value max_pool(N node) {
  const Dims size = node.pair("pool_size", 1);
  const Dims pads = node.pair("padding", 0, "0");
  const Window window{.strides = node.pair("strides", 1, "1"),
                      .before = pads,
                      .after = pads,
                      .round_up = node.flag("ceil_mode", false),
                      .may_start_outside = true};
  node.weight = Weight::pool(size);
  const Value y = pooled(node, {Reducer::max, size, window});
  for (const Index axis : {0, 1}) {
    const Index extent = node.input().shape()[2 + axis];
    require(pads[axis] < size[axis] && size[axis] <= extent + 2 * pads[axis] &&
                (y.shape()[2 + axis] - 1) * window.strides[axis] - pads[axis] < extent,
            "one of its windows holds nothing of {}", node.input().shape());
  }
  return y;
}

Value upsampling(N node) {
  node.expect("layout", {"NCHW"});
  node.expect("method", {"NEAREST_NEIGHBOR"});
  const Index scale = node.between("scale", 1, 4096);
  node.precisions = {node.precision()};
  Value x = node.through_bytes(channels_last(node.input(0, 4)));
  for (const Index axis : {1, 2}) {
    x = gather(x, axis, up_to(scalar(x.graph(), scale * x.shape()[axis])) / scale);
  }
  return channels_first(x);
}

/// The axes that a node reduces.
struct Reduction {
  explicit Reduction(N node) : x(node.input()) {
    node.text("dtype", "");  // The format ignores it.
    for (const Index axis : node.list("axis", "()")) {
      require(!axes.contains(resolve_axis(axis, x.rank())), "it lists axis {} twice", axis);
      axes.push_back(resolve_axis(axis, x.rank()));
    }
    const bool excludes = node.flag("exclude", false);
    lists_nothing = axes.empty() && !excludes;
    if (excludes || axes.empty()) axes = other_axes(axes, x.rank());
    std::ranges::sort(axes);
    kept = other_axes(axes, x.rank());
    shape = node.flag("keepdims", false) ? x.shape() : with_rank(x.shape().pick(kept), 1);
    for (const Index axis : node.flag("keepdims", false) ? axes : Dims()) shape[axis] = 1;
  }

  Index terms() const { return x.shape().pick(axes).product(); }
  Value operator()(Reducer reducer, Value values) const {
    return reshape(axes.empty() ? values : reduce(reducer, values, axes), shape);
  }

  Value x;
  Dims axes;
  Dims kept;
  Shape shape;
  bool lists_nothing;
};

Value sum(N node) {
  const Reduction reduction(node);
  node.precisions = {node.precision() + bits(reduction.terms())};
  node.weight = Weight::sum(node.input().shape(), reduction.terms());
  return reduction(Reducer::sum, node.through_bytes(node.input()));
}

Value largest(N node) {
  const Reduction reduction(node);
  node.precisions = {node.precision()};
  const Value y = reduction(Reducer::max, node.input());
  return reduction.lists_nothing ? maximum(y, 0) : y;
}

Value mean(N node) {
  const Reduction reduction(node);
  return convert(reduction(Reducer::sum, as_index(node.input())) / reduction.terms(), DType::i32);
}

/// Over several axes, it is the row-major position among them.
template <bool Largest>
Value position(N node) {
  const Reduction reduction(node);
  const Value rows = reshape(transpose(node.input(), reduction.kept + reduction.axes),
                             {reduction.shape.product(), reduction.terms()});
  return reshape(convert(make(ArgExtreme{1, Largest}, {rows}), DType::i32), reduction.shape);
}

/// The reverse of a broadcast.
Value collapse_sum(N node) {
  const Value x = node.input();
  const Shape& like = node.input(1).shape();
  require(broadcast_shapes(like, x.shape()) == x.shape(), "{} does not broadcast to {}", like,
          x.shape());
  Dims axes;
  for (Index axis = 0; axis < x.rank(); ++axis) {
    if (with_rank(like, x.rank())[axis] != x.shape()[axis]) axes.push_back(axis);
  }
  return reshape(axes.empty() ? x : reduce(Reducer::sum, x, axes), like);
}

Values valid_counts(N node) {
  const Shape& shape = node.input(0, 3).shape();
  require(shape[2] < 32, "its rows must have under 32 columns, not {}", shape[2]);
  node.precisions = {bits(shape[1] * shape[2] + 1) + 1, node.precision()};
  return node.input().graph().add(ValidRows{node.integer("score_threshold", "0")}, {node.input()});
}

Value suppression(N node) {
  node.expect("coord_start", {"2"});
  node.expect("score_index", {"1"});
  node.expect("id_index", {"0"});
  require(!node.flag("return_indices", false) && node.flag("invalid_to_bottom", true),
          "it must give rows, with the invalid ones last");
  node.precisions = {node.precision()};
  node.weight = Weight::suppression(node.input(0, 3).shape());
  return make(WholeSuppression{node.between("iou_threshold", 1, reach(32), "50"),
                               node.flag("force_suppress", false), node.integer("top_k", "-1"),
                               node.integer("max_output_size", "-1")},
              {node.input(), node.input(1)});
}

}  // namespace

Translations network_operators() {
  return {
      {"argmax", position<true>},
      {"argmin", position<false>},
      {"collapse_sum", collapse_sum},
      {"conv2d", convolution<false>},
      {"conv2d_transpose", convolution<true>},
      {"dense", dense},
      {"get_valid_counts", valid_counts},
      {"global_max_pool2d",
       [](N n) {
         return pooled(n, {Reducer::max, n.input(0, 4).shape().from(2)});
       }},
      {"matmul", product},
      {"max", largest},
      {"max_pool2d", max_pool},
      {"mean", mean},
      {"min", [](N n) { return Reduction(n)(Reducer::min, n.input()); }},
      {"non_max_suppression", suppression},
      {"prod", [](N n) { return Reduction(n)(Reducer::product, n.input()); }},
      {"sum", sum},
      {"upsampling", upsampling},
  };
}

}  // namespace bitmill::cvm
