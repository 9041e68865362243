// Recurrent layers. A task takes a few samples through the whole sequence in one direction, so no
// thread waits for another between steps.
#include "ops/recurrent.h"
#include <cstring>
#include "cpu/product.h"

namespace bitmill::cpu {
namespace {

/// Enough samples to fill the register tile.
constexpr Index kTaskSamples = 24;
/// One step of any cell makes fewer temporaries than this, each at most as wide as all its gates.
constexpr Index kTemporaries = 64;

/// The `Machine` of a cell that computes on the spot, in scratch memory.
struct Machine {
  struct Rows {
    Machine* machine;
    Operand operand;
    Index columns;

    friend Rows operator+(const Rows& a, const Rows& b) { return a.machine->apply<fn::Add>(a, b); }
    friend Rows operator-(const Rows& a, const Rows& b) {
      return a.machine->apply<fn::Subtract>(a, b);
    }
    friend Rows operator*(const Rows& a, const Rows& b) {
      return a.machine->apply<fn::Multiply>(a, b);
    }
  };

  const Kernels& kernels;
  const Panels& panels;  ///< Of one gate.
  const float* recurrence;
  const float* bias;
  const float* peepholes;
  Index samples;
  float* unused;          ///< The rest of the scratch memory.
  bool backward = false;  ///< Read the weights from their end, which is what the cache still has.

  Index hidden() const { return panels.depth(); }
  Tile temporary(Index columns) {
    return {std::exchange(unused, unused + round_up(samples * columns, 16)), columns, samples,
            columns};
  }

  template <class F>
  Rows apply(const auto&... operands) {
    const Tile out = temporary(std::max({operands.columns...}));
    kernels.apply<F>(out, {operands.operand...});
    return {this, out.operand(), out.columns};
  }

  Rows number(float x) { return {this, {&(*temporary(1).data = x), 0, true}, 1}; }

  Rows gates(const Rows& x, Index first, Index count) {
    return {this, {x.operand.data + first * hidden(), x.operand.row_stride}, count * hidden()};
  }

  Rows recur(const Rows& h, Index first, Index count) {
    const Tile out = temporary(count * hidden());
    std::array<const void*, kTaskSamples> rows;
    for (Index r = 0; r < samples; ++r) rows[r] = h.operand.data + r * h.operand.row_stride;
    const Segment whole{0, hidden()};
    for (Index total = count * panels.count(), i = 0; i < total; ++i) {
      const Index turn = backward ? total - 1 - i : i;
      const Index gate = turn / panels.count();
      const Index panel = turn % panels.count();
      const Index column = gate * hidden() + panels.columns(panel).begin;
      kernels.floats.multiply(
          {.rows = rows.data(),
           .row_count = samples,
           .shift = 0,
           .segments = &whole,
           .segment_count = 1,
           .panel = recurrence + (first + gate) * panels.floats() + panels.offset(panel),
           .columns = panels.columns(panel).size(),
           .out = out.data + column,
           .out_stride = out.row_stride,
           .finish = {.bias = bias == nullptr ? nullptr : bias + first * hidden() + column}});
    }
    return {this, out.operand(), out.columns};
  }

  std::optional<Rows> peephole(Index gate) {
    if (peepholes == nullptr) return std::nullopt;
    return Rows{this, {peepholes + gate * hidden(), 0}, hidden()};
  }
};

class RecurrentStep {
 public:
  explicit RecurrentStep(const Lowering& lowering)
      : kernels_(&lowering.kernels),
        op_(*lowering.group.root->op.as<Recurrence>()),
        shape_(lowering.group.shape()),
        panels_(lowering.kernels, shape_[3], shape_[3]) {
    PlanBuilder& plan = lowering.plan;
    const auto optional = [&](std::size_t i) {
      return lowering.input(i) ? plan.dense(lowering.input(i)) : View{};
    };
    x_ = plan.dense(lowering.input(0));
    recurrence_ = pack(lowering);
    first_ = {plan.dense(lowering.input(2)), plan.dense(lowering.input(3))};
    bias_ = optional(4);
    peepholes_ = optional(5);
    lengths_ = optional(6);
    y_ = plan.allocate(lowering.group.root->result(0));
    state_ = {plan.allocate(lowering.group.root->result(1)),
              plan.allocate(lowering.group.root->result(2))};
    samples_ = Partition::at_most(
        shape_[2], std::min(kTaskSamples, ceil_div(shape_[1] * shape_[2], plan.threads())));
    scratch_ = plan.reserve_scratch(
        kTemporaries * round_up(samples_.longest() * x_.shape().back(), 16) * Index{sizeof(float)});
  }

  Index tasks() const { return op_.directions() * samples_.pieces; }

  void operator()(const Frame& frame, Index task) const {
    const Index d = task / samples_.pieces;
    const Interval samples = samples_[task % samples_.pieces];
    const Index hidden = shape_[3];
    const auto row_of = [&](const View& view) {
      return view.buffer < 0 ? nullptr : frame.at(view) + d * view.shape()[1];
    };
    Machine machine{*kernels_,
                    panels_,
                    frame.at(recurrence_) + d * op_.cell.gate_count() * panels_.floats(),
                    row_of(bias_),
                    row_of(peepholes_),
                    samples.size(),
                    nullptr};
    const Index first = (d * shape_[2] + samples.begin) * hidden;
    float* const h = frame.at(state_[0]) + first;
    float* const c = frame.at(state_[1]) + first;
    std::copy_n(frame.at(first_[0]) + first, samples.size() * hidden, h);
    std::copy_n(frame.at(first_[1]) + first, samples.size() * hidden, c);

    for (Index i = 0; i < shape_[0]; ++i) {
      const Index t = op_.time_of(d, i, shape_[0]);
      machine.unused = frame.scratch_at(scratch_);
      machine.backward = i % 2 == 1;
      const Operand x{frame.at(x_) + dot({t, samples.begin, d}, x_.layout.strides),
                      x_.layout.strides[1]};
      const auto next = CellStep<Machine>{op_.cell, d, machine}(
          {&machine, x, x_.shape().back()},
          {{&machine, {h, hidden}, hidden}, {&machine, {c, hidden}, hidden}});
      float* const y = frame.at(y_) + t * y_.layout.strides[0] + first;
      for (Index r = 0; r < samples.size(); ++r) {
        if (lengths_.buffer >= 0 && t >= frame.at<Index>(lengths_)[samples.begin + r]) {
          std::fill_n(y + r * hidden, hidden, 0.F);
          continue;
        }
        const auto keep = [&](const Operand& from, float* to) {
          std::memmove(to + r * hidden, from.data + r * from.row_stride, hidden * sizeof(float));
        };
        keep(next.h.operand, y);
        keep(next.h.operand, h);
        keep(next.c.operand, c);
      }
    }
  }

 private:
  /// Into panels for each direction and gate.
  View pack(const Lowering& lowering) const {
    const Index gates = op_.cell.gate_count();
    const Index count = op_.directions() * gates;
    return lowering.plan.packed(lowering.input(1), "recurrence", count * panels_.floats(),
                                [=, panels = panels_](const void* source, float* target) {
                                  const Index hidden = panels.depth();
                                  for (Index i = 0; i < count; ++i) {
                                    const Layout gate{
                                        {hidden, hidden},
                                        {gates * hidden, 1},
                                        (i / gates * gates * hidden + i % gates) * hidden};
                                    panels.pack(source, gate, target + i * panels.floats());
                                  }
                                });
  }

  const Kernels* kernels_;
  Recurrence op_;
  Shape shape_;  ///< [steps, directions, samples, hidden]
  Panels panels_;
  View x_;
  View recurrence_;
  std::array<View, 2> first_;  ///< h and c.
  View bias_;
  View peepholes_;
  View lengths_;
  View y_;
  std::array<View, 2> state_;
  Partition samples_;
  Index scratch_ = 0;
};

}  // namespace

void lower_recurrence(const Lowering& lowering) {
  lowering.add_step("recurrent", RecurrentStep(lowering));
}

}  // namespace bitmill::cpu
