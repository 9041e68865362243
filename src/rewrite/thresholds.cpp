#include "rewrite/thresholds.h"
#include <algorithm>
#include <cmath>
#include <numeric>

#include "rewrite/levels.h"

namespace bitmill {
namespace {

constexpr std::size_t kMostSteps = 32;

/// The operand that is no constant, if the step never turns back as that rises; or else null.
Value varying_operand(Value y) {
  const Values& operands = y.node().inputs;
  if (made_by<Convert>(y) != nullptr) {
    return y.dtype() == DType::f32 && operands[0].dtype() == DType::i32 ? operands[0] : Value();
  }
  if (const auto* lookup = made_by<Lookup>(y)) {
    return std::ranges::is_sorted(lookup->table) ? operands[0] : Value();
  }
  const auto* function = made_by<Elementwise>(y);
  if (function == nullptr || function->trend() == fn::Trend::none) return {};
  const Value x = operands[function->commutes() && operands[0].constant() ? 1 : 0];
  const auto is_tame = [&](double number) {
    if (*function == Elementwise::of<fn::Clamp>()) return !std::isnan(number);
    if (*function == Elementwise::of<fn::Divide>() && number == 0) return false;
    return std::abs(number) <= 0x1p28 &&
           (number >= 0 || function->trend() != fn::Trend::rising_with_positive);
  };
  const auto is_parameter = [&](Value other) {
    return other.constant() && with_rank(other.shape(), 1).back() == other.size() &&
           std::ranges::all_of(to_reals(other), is_tame);
  };
  // Integers could wrap; a bias on the sums does not.
  const bool can_wrap = x.dtype() != DType::f32 &&
                        !(*function == Elementwise::of<fn::Add>() && is_integer_layer(x.node().op));
  return !can_wrap && x.shape() == y.shape() &&
                 std::ranges::count_if(operands, is_parameter) + 1 == std::ssize(operands) &&
                 !x.constant()
             ? x
             : Value();
}

/// The steps from the sums on, for a matrix with a column for each channel.
class Chain {
 public:
  explicit Chain(const Values& steps) {
    for (const Value y : steps) {
      Step& step = steps_.emplace_back(Step{y.node().op, {}, y.dtype()});
      for (const Value operand : y.node().inputs) {
        if (!operand.constant()) step.varying = step.tensors.size();
        step.tensors.push_back(
            operand.constant() ? operand.constant()->load().reshaped({operand.size()}) : Tensor());
      }
    }
  }

  /// Empty if a number on the way is not finite.
  std::optional<Tensor> operator()(Tensor x) const {
    for (const Step& step : steps_) {
      std::vector<Tensor> tensors = step.tensors;
      tensors[step.varying] = x;
      x = tensors.emplace_back(TensorType{step.dtype, x.shape()});
      step.op.evaluate(tensors);
      if (step.dtype == DType::f32 && !std::ranges::all_of(x.values<float>(), [](float number) {
            return std::isfinite(number);
          })) {
        return std::nullopt;
      }
    }
    return x;
  }

 private:
  struct Step {
    Op op;
    std::vector<Tensor> tensors;
    DType dtype;
    std::size_t varying = 0;
  };
  std::vector<Step> steps_;
};

/// Sums lie within `reach` of zero.
std::optional<Tensor> find_thresholds(const Chain& chain, const Levels& levels, Index channels,
                                      std::int32_t reach) {
  std::vector<std::int32_t> ends(2 * channels, reach);
  std::fill_n(ends.begin(), channels, -reach);
  const std::optional<Tensor> extremes = chain(Tensor::of({2, channels}, ends));
  if (!extremes) return std::nullopt;
  const auto falls = [codes = extremes->data<std::uint8_t>(), channels](Index i) {
    return codes[i % channels] > codes[channels + i % channels];
  };

  // Threshold k is the least sum whose code has passed between levels k and k + 1.
  const Index count = (levels.count - 1) * channels;
  std::vector<std::int32_t> before(count, -reach - 1);
  std::vector<std::int32_t> after(count, reach + 1);
  const Tensor middles({DType::i32, {levels.count - 1, channels}});
  std::int32_t* const middle = middles.data<std::int32_t>();
  for (int round = 0; round <= static_cast<int>(std::bit_width<std::uint32_t>(reach)) + 1;
       ++round) {
    for (Index i = 0; i < count; ++i) {
      middle[i] = std::clamp(std::midpoint(before[i], after[i]), -reach, reach);
    }
    const Tensor codes = chain(middles).value();
    for (Index i = 0; i < count; ++i) {
      const bool is_above = codes.data<std::uint8_t>()[i] > levels.low + i / channels * levels.step;
      (is_above != falls(i) ? after : before)[i] = middle[i];
    }
  }

  std::vector<std::int32_t> table(2 * channels);
  for (Index c = 0; c < channels; ++c) {
    table[c] = static_cast<std::int32_t>(falls(c) ? levels.high() : levels.low);
    table[channels + c] = static_cast<std::int32_t>(falls(c) ? -levels.step : levels.step);
  }
  table.insert(table.end(), after.begin(), after.end());
  return Tensor::of({levels.count + 1, channels}, table);
}

}  // namespace

Value skip_to_thresholds(const Match& match) {
  const Levels levels = levels_of(match.root());
  Values steps;
  Value x = match.root();
  while (levels.count > 1 && x && !x.node().is_leaf() && !is_integer_layer(x.node().op) &&
         steps.size() < kMostSteps) {
    steps.push_back(x);
    x = varying_operand(x);
    if (x && match.uses(x) > 1) return {};
  }
  if (steps.empty() || !x || !is_integer_layer(x.node().op) || x.dtype() != DType::i32) return {};
  std::ranges::reverse(steps);
  const Index reach = x.node().op.macs(x.node().inputs, {1}) * 255 * 255;
  const std::optional<Tensor> table = reach < 1 << 30
                                          ? find_thresholds(Chain(steps), levels, x.shape().back(),
                                                            static_cast<std::int32_t>(reach))
                                          : std::nullopt;
  if (!table) return {};
  Values inputs = x.node().inputs;
  inputs[4] = x.graph().constant(*table);
  return make(x.node().op, inputs);
}

}  // namespace bitmill
