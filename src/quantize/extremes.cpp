#include "quantize/extremes.h"

#include "ops/notation.h"
#include "ops/reduction.h"

namespace bitmill {
namespace {

/// What is larger stands for infinity, as masks have it.
constexpr double kLargest = 1e8;

}  // namespace

Extremes::Extremes(const Source& typed) {
  for (Node* node : typed.graph->schedule()) {
    for (int i = 0; !node->constant && i < node->op.result_count(); ++i) {
      if (is_float(node->types[i].dtype)) values_.push_back(node->result(i));
    }
  }
  auto probe = std::make_shared<Source>();
  Graph& graph = *probe->graph;
  while (graph.inputs().size() < typed.graph->inputs().size()) graph.input();
  for (const Value value : instantiate(*typed.graph, graph.inputs(), graph, values_, {})) {
    const Value x = convert(value, DType::f32);
    const Value finite = where(less(absolute(x), kLargest), x, 0);
    for (const Reducer reducer : {Reducer::min, Reducer::max}) {
      graph.outputs.push_back(make(ReduceOver{reducer}, {finite, {}}));
    }
  }
  probe_ = probe;
}

void Extremes::add(const std::vector<Tensor>& results) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    Span& span = spans_[values_[i].id()];
    span = {std::min<double>(span.low, only_element<float>(results[2 * i])),
            std::max<double>(span.high, only_element<float>(results[2 * i + 1]))};
  }
}

Extremes::Span Extremes::of(Value value) const {
  if (!value.constant()) return spans_.at(value.id());
  Span span;
  for (const double x : to_reals(value)) {
    if (std::abs(x) < kLargest) span = {std::min(span.low, x), std::max(span.high, x)};
  }
  return span;
}

}  // namespace bitmill
