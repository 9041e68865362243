// OpenVINO's operators that read, write or find elements by position.
#include "formats/openvino/operators.h"
#include "ops/selection.h"

namespace bitmill::openvino {
namespace {

using L = const Layer&;

Value gather_operator(L layer) {
  return make(BatchGather{layer.known_integer(2), layer.integer("batch_dims", 0)},
              {layer.input(0), layer.input(1)});
}

/// Before opset 8, the batch axes become one.
Value gather_nd(L layer) {
  const Index batch_axes = layer.integer("batch_dims", 0);
  const Value y = make(GatherND{batch_axes}, layer.inputs());
  if (layer.opset >= 8 || batch_axes < 2) return y;
  return reshaped_to(y, concat(0, {integers(y, {-1}), make(ShapeOf{batch_axes}, {y})}));
}

Value scatter_elements(L layer) {
  using enum Reducer;
  const Merge merge = layer.choice<Merge>("reduction", {{"none", std::nullopt},
                                                        {"sum", sum},
                                                        {"prod", product},
                                                        {"min", min},
                                                        {"max", max},
                                                        {"mean", mean}});
  const Value updates = layer.input(2);
  const auto scatter = [&](Merge how, Value x, Value values) {
    return make(ScatterElements{layer.known_integer(3), how}, {x, layer.input(1), values});
  };
  const auto all = [&](double number) {
    return filled(literal(updates, number), shape_of(updates));
  };
  const bool keeps = layer.flag("use_init_val", true);
  Value x = layer.input();
  if (merge && !keeps) {
    x = scatter({}, x, merge == min || merge == max ? updates : all(merge == product ? 1 : 0));
  }
  const Value y = scatter(merge, x, updates);
  if (merge != mean) return y;
  return make(FloorDivide{},
              {y, maximum(scatter(sum, zeros_like(x), all(1)) + (keeps ? 1 : 0), 1)});
}

Value scatter_nd(L layer) {
  using enum Reducer;
  const Merge merge = layer.choice<Merge>("reduction", {{"none", std::nullopt},
                                                        {"sum", sum},
                                                        {"sub", sum},
                                                        {"prod", product},
                                                        {"min", min},
                                                        {"max", max}});
  return make(
      ScatterND{merge},
      {layer.input(0), layer.input(1),
       equal_ignoring_case(layer.text("reduction"), "sub") ? -layer.input(2) : layer.input(2)});
}

Value slice_scatter(L layer) {
  const Value x = layer.input();
  return put(x,
             make(SliceBetween{}, {make(FlatPositions{}, {x}), layer.input(2), layer.input(3),
                                   layer.optional_input(5), layer.input(4)}),
             layer.input(1));
}

Values top_k_operator(L layer) {
  const Index axis = layer.integer("axis");
  Values top = top_k(layer.input(), layer.input(1), axis,
                     layer.choice<bool>("mode", {{"max", true}, {"min", false}}));
  if (layer.choice<bool>("sort", {{"value", false}, {"none", false}, {"index", true}})) {
    top[1] = top_k(top[1], layer.input(1), axis, false)[0];
    top[0] = make(GatherElements{axis}, {layer.input(), top[1]});
  }
  return {top[0], convert(top[1], layer.dtype("index_element_type", DType::i32))};
}

Values unique(L layer) {
  const Values found = distinct(
      layer.input(), layer.optional_input(1) ? std::optional(layer.known_integer(1)) : std::nullopt,
      layer.flag("sorted", true));
  const DType indices = layer.dtype("index_element_type", DType::i64);
  return {found[0], convert(found[1], indices), convert(found[2], indices),
          convert(found[3], layer.dtype("count_element_type", DType::i64))};
}

Value one_hot_operator(L layer) {
  Value indices = as_index(layer.input());
  if (layer.choice<bool>("negative_indices_mode",
                         {{"ignore_negative", false}, {"normalize", true}})) {
    indices = where(less(indices, 0), indices + as_index(layer.input(1)), indices);
  }
  return one_hot(indices, layer.input(1), layer.input(2), layer.input(3), layer.integer("axis"));
}

Value search_sorted(L layer, Value sorted, Value values, bool count_equal) {
  return convert(make(SearchSorted{count_equal}, {sorted, values}),
                 layer.dtype("output_type", DType::i64));
}

/// The rows of the table that `indices` pick, times the optional input `weights`.
Value embeddings(L layer, Value indices, std::size_t weights) {
  const Value rows = gather(make(Flatten{1}, {layer.input()}), 0, indices);
  return layer.optional_input(weights) ? rows * unsqueeze(layer.input(weights), -1) : rows;
}

bool takes_mean(L layer) {
  return layer.choice<bool>("reduction", {{"sum", false}, {"mean", true}});
}

/// Gives each row of `bags` the shape of a row of the table.
Value as_table_rows(L layer, Value bags) {
  return reshaped_to(bags, concat(0, {extents(bags, {0}), make(ShapeOf{1}, {layer.input()})}));
}

/// Index i goes into bag `owners[i] - 1`, so 0 leaves it out. The input `fallback` names the row
/// for an empty bag, and the weights come after it.
Value embedding_bags(L layer, Value owners, Value count, std::size_t fallback) {
  const auto add_up = [&](Value rows) {
    const Value zeros =
        filled(literal(rows, 0), concat(0, {flattened(count) + 1, extents(rows, {1})}));
    return between(make(ScatterND{Reducer::sum}, {zeros, unsqueeze(owners, -1), rows}), 0, 1);
  };
  Value sums = add_up(embeddings(layer, layer.input(1), fallback + 1));
  const Value sizes = add_up(unsqueeze(zeros_like(owners) + 1, -1));
  if (takes_mean(layer)) sums = sums / as_type_of(maximum(sizes, 1), sums);
  if (layer.optional_input(fallback)) {
    const Value row = as_index(layer.input(fallback));
    sums = where(equal(sizes, 0),
                 where(less(row, 0), 0, gather(make(Flatten{1}, {layer.input()}), 0, row)), sums);
  }
  return as_table_rows(layer, sums);
}

Value bags_by_offset(L layer) {
  const Value owners = make(SearchSorted{true}, {layer.input(2), positions(layer.input(1), 0)});
  return embedding_bags(layer, owners, shape_of(layer.input(2)), 3);
}

Value packed_bags(L layer) {
  const Value rows = embeddings(layer, layer.input(1), 2);
  return as_table_rows(layer, reduced(takes_mean(layer) ? Reducer::mean : Reducer::sum, rows,
                                      integers(rows, {1}), false));
}

}  // namespace

Translations indexing_operators() {
  return {
      {"Bucketize",
       [](L l) {
         return search_sorted(l, l.input(1), l.input(0), !l.flag("with_right_bound", true));
       }},
      {"EmbeddingBagOffsets", bags_by_offset},
      {"EmbeddingBagOffsetsSum", bags_by_offset},
      {"EmbeddingBagPacked", packed_bags},
      {"EmbeddingBagPackedSum", packed_bags},
      {"EmbeddingSegmentsSum",
       [](L l) { return embedding_bags(l, as_index(l.input(2)) + 1, as_index(l.input(3)), 4); }},
      {"Gather", gather_operator},
      {"GatherElements", [](L l) { return make(GatherElements{l.integer("axis")}, l.inputs()); }},
      {"GatherND", gather_nd},
      {"NonZero",
       [](L l) { return convert(non_zero(l.input()), l.dtype("output_type", DType::i64)); }},
      {"OneHot", one_hot_operator},
      {"ReverseSequence",
       [](L l) {
         return reverse_sequences(l.input(), l.input(1), l.integer("batch_axis", 0),
                                  l.integer("seq_axis", 1));
       }},
      {"ScatterElementsUpdate", scatter_elements},
      {"ScatterNDUpdate", scatter_nd},
      {"ScatterUpdate",
       [](L l) {
         return make(Scatter{l.known_integer(3)}, {l.input(0), l.input(1), l.input(2)});
       }},
      {"SearchSorted",
       [](L l) { return search_sorted(l, l.input(0), l.input(1), l.flag("right_mode")); }},
      {"SliceScatter", slice_scatter},
      {"TopK", top_k_operator},
      {"Unique", unique},
  };
}

}  // namespace bitmill::openvino
