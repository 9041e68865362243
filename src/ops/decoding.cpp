#include "ops/decoding.h"
#include <algorithm>
#include "ops/indexing.h"
#include "ops/notation.h"

namespace bitmill {
namespace {

constexpr double kImpossible = -math::kInfinity;

/// The first `lengths[sample]` elements of a row.
std::span<const Index> prefix(const Tensor& rows, const Tensor& lengths, Index sample) {
  const Index length = lengths.data<Index>()[sample];
  const Index width = rows.shape()[1];
  require(length >= 0 && length <= width, "length {} is not between 0 and {}", length, width);
  return rows.values<Index>().subspan(sample * width, length);
}

void require_one_each(Value lengths, Index batch) {
  require(lengths.shape() == Shape{batch}, "expected {} lengths, found {}", batch, lengths.shape());
}

double add_logs(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == kImpossible ? high : high + series::log(1 + series::exp(low - high));
}

/// The labels, with a blank before each and after the last.
std::vector<Index> states_of(const CtcLoss& op, std::span<const Index> labels, Index blank) {
  std::vector<Index> states{blank};
  for (auto label = labels.begin(); label != labels.end(); ++label) {
    if (op.unique_labels && std::find(labels.begin(), label, *label) != label) continue;
    if (op.collapse_labels && label != labels.begin() && label[-1] == *label) continue;
    states.insert(states.end(), {*label, blank});
  }
  return states;
}

}  // namespace

std::vector<TensorType> CollapsePath::infer(Value path, Value lengths, Value /*blank*/) const {
  require(path.rank() == 2, "expected [batch, steps], found {}", path.shape());
  require_one_each(lengths, path.shape()[0]);
  return {path.type(), lengths.type()};
}

void CollapsePath::evaluate(const Tensor& path, const Tensor& lengths, const Tensor& blank,
                            const Tensor& labels, const Tensor& counts) const {
  std::ranges::fill(labels.values<Index>(), -1);
  for (Index sample = 0; sample < path.shape()[0]; ++sample) {
    Index& count = counts.data<Index>()[sample] = 0;
    for (Index previous = -1; const Index label : prefix(path, lengths, sample)) {
      const bool repeats = std::exchange(previous, label) == label;
      if (label != only_element<Index>(blank) && !(merge_repeats && repeats)) {
        labels.data<Index>()[sample * path.shape()[1] + count++] = label;
      }
    }
  }
}

TensorType CtcLoss::infer(Value scores, Value lengths, Value labels, Value label_counts,
                          Value /*blank*/) const {
  require(scores.rank() == 3 && labels.rank() == 2 && labels.shape()[0] == scores.shape()[0],
          "labels {} do not fit scores {}", labels.shape(), scores.shape());
  require_one_each(lengths, scores.shape()[0]);
  require_one_each(label_counts, scores.shape()[0]);
  return {DType::f64, lengths.shape()};
}

void CtcLoss::evaluate(const Tensor& scores, const Tensor& lengths, const Tensor& labels,
                       const Tensor& label_counts, const Tensor& blank, const Tensor& y) const {
  const Index steps = scores.shape()[1];
  const Index classes = scores.shape()[2];
  for (Index sample = 0; sample < y.size(); ++sample) {
    const std::vector<Index> states =
        states_of(*this, prefix(labels, label_counts, sample), only_element<Index>(blank));
    for (const Index label : states) {
      require(label >= 0 && label < classes, "there is no class {}", label);
    }
    const Index length = lengths.data<Index>()[sample];
    require(length >= 0 && length <= steps, "length {} is not between 0 and {}", length, steps);
    std::vector<double> reached(states.size(), kImpossible);  // By the paths so far.
    reached[0] = 0;
    for (Index t = 0; t < length; ++t) {
      for (Index s = std::ssize(states) - 1; s >= 0; --s) {
        const bool is_label = s % 2 == 1;
        double sum = is_label && !merge_repeats ? kImpossible : reached[s];
        if (s > 0) sum = add_logs(sum, reached[s - 1]);
        if (is_label && s > 1 && !(merge_repeats && states[s] == states[s - 2])) {
          sum = add_logs(sum, reached[s - 2]);
        }
        reached[s] = sum + scores.data<double>()[(sample * steps + t) * classes + states[s]];
      }
    }
    y.data<double>()[sample] =
        -add_logs(reached.back(), states.size() > 1 ? reached.end()[-2] : kImpossible);
  }
}

TensorType GatherTree::infer(Value tokens, Value parents, Value lengths,
                             Value /*end_token*/) const {
  require(tokens.rank() == 3 && parents.shape() == tokens.shape(),
          "parents {} do not fit tokens {}", parents.shape(), tokens.shape());
  require_one_each(lengths, tokens.shape()[1]);
  return tokens.type();
}

void GatherTree::evaluate(const Tensor& tokens, const Tensor& parents, const Tensor& lengths,
                          const Tensor& end_token, const Tensor& y) const {
  const auto end = only_element<Index>(end_token);
  const Index beams = y.shape()[2];
  const Index stride = y.shape()[1] * beams;
  std::ranges::fill(y.values<Index>(), end);
  for (Index column = 0; column < stride; ++column) {
    const Index length = std::clamp<Index>(lengths.data<Index>()[column / beams], 0, y.shape()[0]);
    Index* const beam = y.data<Index>() + column;
    for (Index t = length - 1, from = column; t >= 0; --t) {
      beam[t * stride] = tokens.data<Index>()[t * stride + from];
      if (t > 0) from = column / beams * beams + read_index(parents, t * stride + from, beams);
    }
    for (Index t = 1; t < length; ++t) {
      if (beam[(t - 1) * stride] == end) beam[t * stride] = end;
    }
  }
}

}  // namespace bitmill
