#include "cpu/finishing.h"
#include <cmath>
#include <cstring>
#include "ops/codes.h"
#include "ops/notation.h"

namespace bitmill::cpu {

class Finishing::Taker {
 public:
  Taker(const Lowering& lowering, const std::vector<Node*>& nodes, Value head)
      : lowering_(&lowering), nodes_(nodes), head_(head) {}

  void give_back(std::vector<Node*>& nodes, Value& head) {
    nodes = std::move(nodes_);
    head = head_;
  }

  DType dtype() const { return head_.dtype(); }
  bool ends_in_codes() const {
    return !nodes_.empty() && size_of(nodes_.back()->types[0].dtype) < kWordBytes;
  }

  View take_bias() {
    return take_addend([&](Value x) { return x.size() == columns() && is_by_column(x); });
  }
  View take_residual() {
    return take_addend([&](Value x) { return x.size() == head_.size(); });
  }

  std::optional<std::pair<double, double>> take_clamp() {
    const Node* node = take(Elementwise::of<fn::Clamp>(),
                            [&](const Values& x) { return as_scalar(x[1]) && as_scalar(x[2]); });
    if (node == nullptr) return std::nullopt;
    return std::pair(*as_scalar(node->inputs[1]), *as_scalar(node->inputs[2]));
  }

  /// All of one, or nothing.
  std::optional<Stage> take_stage(bool needs_addend) {
    Taker attempt = *this;
    std::optional<Stage> stage = attempt.try_stage();
    if (!stage || (needs_addend && stage->addend.buffer < 0)) return std::nullopt;
    *this = std::move(attempt);
    return stage;
  }

  std::optional<Op> take_lookup() {
    const Node* reader = only_reader(head_);
    if (reader == nullptr || reader->op.as<Lookup>() == nullptr) return std::nullopt;
    return take(reader->op, always)->op;
  }

 private:
  static bool always(const Values& /*operands*/) { return true; }
  Index columns() const { return head_.shape().back(); }
  static bool is_by_column(Value x) { return with_rank(x.shape(), 1).back() == x.size(); }

  /// The one node that reads a value which is not stored, or else null.
  Node* only_reader(Value value) const {
    Node* reader = nullptr;
    auto reads = std::ranges::count(lowering_->group.outputs, value);
    for (Node* node : nodes_) {
      if (const auto count = std::ranges::count(node->inputs, value); count > 0) {
        reads += count;
        reader = node;
      }
    }
    return reads == 1 ? reader : nullptr;
  }

  /// Takes the head's reader if it is `op`, and `fits` its operands with the head first.
  const Node* take(const Op& op, auto&& fits) {
    Node* node = only_reader(head_);
    if (node == nullptr || node->op != op) return nullptr;
    operands_ = node->inputs;
    if (op.commutes() && operands_[1] == head_) std::swap(operands_[0], operands_[1]);
    if (operands_[0] != head_ || !fits(operands_)) return nullptr;
    std::erase(nodes_, node);
    head_ = node->result();
    return node;
  }

  bool is_pending(Value x) const { return std::ranges::count(nodes_, &x.node()) > 0; }
  /// Whether the kernel can read it from memory as it is.
  bool is_at_hand(Value x) const {
    return std::ranges::count(lowering_->group.nodes(), &x.node()) == 0 &&
           lowering_->plan.view(x).layout.is_dense();
  }

  View take_addend(auto&& fits) {
    const bool is_taken = take(Elementwise::of<fn::Add>(), [&](const Values& x) {
                            return fits(x[1]) && is_at_hand(x[1]);
                          }) != nullptr;
    return is_taken ? lowering_->plan.view(operands_[1]) : View();
  }

  template <class F>
  bool take_with_constants() {
    const auto fits = [](const Values& x) {
      return std::all_of(x.begin() + 1, x.end(),
                         [](Value y) { return y.constant() && is_by_column(y); });
    };
    return take(Elementwise::of<F>(), fits) != nullptr;
  }

  /// Such a constant as one word for each column, up to a whole vector.
  std::vector<float> words_of(Value constant) const {
    const Tensor given = constant.constant()->load();
    std::vector<float> words(columns() + lowering_->kernels.lanes);
    lowering_->kernels.copy(given.raw(), {0, given.size() > 1 ? 1 : 0}, words.data(), {0, 1}, 1,
                            columns());
    return words;
  }

  template <class F>
  std::vector<float> take_constant() {
    return take_with_constants<F>() ? words_of(operands_[1]) : std::vector<float>();
  }

  /// + float(codes) * a number
  void take_codes(Stage& stage) {
    const auto is_private = [&](Value x, const Op& op) {
      return x.node().op == op && is_pending(x) && only_reader(x) != nullptr;
    };
    const auto fits = [&](const Values& x) {
      const Values& factors = x[1].node().inputs;
      if (!is_private(x[1], Elementwise::of<fn::Multiply>()) || !as_scalar(factors[1]) ||
          !is_private(factors[0], Convert{DType::f32})) {
        return false;
      }
      const Value codes = factors[0].node().inputs[0];
      return codes.dtype() == DType::u8 && is_at_hand(codes);
    };
    if (take(Elementwise::of<fn::Add>(), fits) == nullptr) return;
    Node& product = operands_[1].node();
    Node& conversion = product.inputs[0].node();
    stage.addend = lowering_->plan.view(conversion.inputs[0]);
    stage.rescaling.addend_factor = static_cast<float>(*as_scalar(product.inputs[1]));
    std::erase(nodes_, &product);
    std::erase(nodes_, &conversion);
  }

  std::optional<Stage> try_stage() {
    using Form = Rescaling::Form;
    Stage stage;
    Form& form = stage.rescaling.form;
    if (take_with_constants<fn::MultiplyByFloat64>()) {
      form = Form::float64;
      stage.factors = words_of(operands_[1]);
      stage.offsets = words_of(operands_[2]);
    } else if (take(Convert{DType::f32}, always) == nullptr) {
      stage.factors = take_constant<fn::MultiplyHigh>();
      stage.offsets = take_constant<fn::RoundingShift>();
      form = stage.offsets.empty() ? Form::multiplied : Form::fixed_point;
    } else {
      stage.factors = take_constant<fn::Multiply>();
      take_codes(stage);
      stage.offsets = take_constant<fn::Add>();
      form = stage.addend.buffer >= 0 ? Form::with_addend
                                      : (stage.offsets.empty() ? Form::scaled : Form::shifted);
    }
    stage.offsets.resize(stage.factors.size());
    const auto [low, high] = take_clamp().value_or(std::pair(-256.0, 256.0));
    if (stage.factors.empty() || !(low <= high) ||
        take(Elementwise::of<fn::Quantize>(),
             [](const Values& x) { return as_scalar(x[1]).has_value(); }) == nullptr) {
      return std::nullopt;
    }
    const double zero = *as_scalar(operands_[1]);
    const auto code = [&](double steps) {
      return static_cast<std::int32_t>(std::clamp(std::rint(steps) + zero, 0.0, 255.0));
    };
    stage.rescaling.zero = code(0);
    stage.rescaling.low = code(low);
    stage.rescaling.high = code(high);
    if (form < Form::multiplied && !(is_tame(stage.factors) && is_tame(stage.offsets) &&
                                     is_tame({stage.rescaling.addend_factor}))) {
      return std::nullopt;
    }
    return stage;
  }

  /// Whether results stay finite.
  static bool is_tame(const std::vector<float>& numbers) {
    return std::ranges::all_of(numbers, [](float number) { return std::abs(number) < 1e25F; });
  }

  const Lowering* lowering_;
  std::vector<Node*> nodes_;
  Value head_;
  Values operands_;  ///< Of the node that was taken last, with the old head first.
};

Finishing::Finishing(const Lowering& lowering, std::vector<Node*>& nodes, Value& head) {
  Taker taker(lowering, nodes, head);
  if (taker.dtype() == DType::f32) {
    bias_ = taker.take_bias();
    // A residual is laid out like what the kernel writes, which before codes is a mere tile.
    if (!taker.ends_in_codes()) residual_ = taker.take_residual();
    if (const auto bounds = taker.take_clamp()) {
      clamp_ = {.clamps = true,
                .low = static_cast<float>(bounds->first),
                .high = static_cast<float>(bounds->second)};
    }
  } else if (taker.dtype() == DType::u8 && is_integer_layer(head.node().op)) {
    const Value table = lowering.input(4);
    const Shape shape = table.shape().with(1, table.shape()[1] + lowering.kernels.lanes);
    threshold_count_ = shape[0] - 2;
    thresholds_ = lowering.plan
                      .packed(table, "thresholds", shape.product(),
                              [&](const void* rows, float* padded) {
                                std::fill_n(padded, shape.product(), 0);
                                lowering.kernels.copy(rows, {table.shape()[1], 1}, padded,
                                                      {shape[1], 1}, shape[0], table.shape()[1]);
                              })
                      .with(Layout::dense(shape));
  } else if (taker.dtype() == DType::i32) {
    bias_ = taker.take_bias();
    if (std::optional<Stage> first = taker.take_stage(/*needs_addend=*/false)) {
      stages_.push_back(std::move(*first));
      lookup_ = taker.take_lookup();
      if (std::optional<Stage> second =
              lookup_ ? std::nullopt : taker.take_stage(/*needs_addend=*/true)) {
        stages_.push_back(std::move(*second));
      }
    }
  }
  taker.give_back(nodes, head);
}

Finish Finishing::at(const Frame& frame, Index position, Index column) const {
  Finish finish = clamp_;
  if (bias_.buffer >= 0) finish.bias = frame.at(bias_) + column;
  if (residual_.buffer >= 0) finish.residual = frame.at(residual_) + position;
  return finish;
}

void Finishing::describe(const Frame& frame, Index position, Index column,
                         Requantization& job) const {
  for (const Stage& stage : stages_) {
    Rescaling& rescaling = (&stage == stages_.data() ? job.first : job.second) = stage.rescaling;
    rescaling.factors = stage.factors.data() + column;
    rescaling.offsets = stage.offsets.data() + column;
    if (stage.addend.buffer >= 0) {
      rescaling.addend = frame.at<std::uint8_t>(stage.addend) + position;
    }
  }
  job.threshold_count = threshold_count_;
  if (threshold_count_ > 0) {
    job.thresholds = {frame.at(thresholds_) + column, thresholds_.layout.strides[0]};
  }
  if (lookup_) job.table = lookup_->as<Lookup>()->table.data();
}

}  // namespace bitmill::cpu
