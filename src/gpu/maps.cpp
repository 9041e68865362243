// Roots in which each work-item makes one element by itself.
#include "gpu/writer.h"
#include "ops/codes.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/resize.h"

namespace bitmill::gpu {
namespace {

class Map {
 public:
  explicit Map(const Lowering& lowering)
      : lowering_(lowering),
        shape_(lowering.group.shape()),
        out_(lowering),
        code_(out_.code),
        i_(out_.each_position(shape_.product())) {}

  void write() {
    if (lowering_.group.root == nullptr) return finish("elementwise", {});
    x_ = lowering_.plan.view(lowering_.input(0));
    if (const auto* op = lowering_.root<Pool>()) return finish("pool", pool(*op));
    if (const auto* op = lowering_.root<Resample>()) return finish("resample", resample(op->axis));
    if (const auto* op = lowering_.root<Concat>()) {
      return finish("concat", concat(resolve_axis(op->axis, shape_.size())));
    }
    if (const auto* op = lowering_.root<Pad>()) return finish("pad", pad(*op));
    if (const auto* op = lowering_.root<Gather>()) {
      return finish("gather", gather(resolve_axis(op->axis, x_.layout.rank())));
    }
    if (const auto* op = lowering_.root<GatherElements>()) {
      return finish("gather", gather_elements(resolve_axis(op->axis, shape_.size())));
    }
    finish("gather", gather_by_rows(lowering_.root<GatherND>()->batch_axes));
  }

 private:
  void finish(std::string_view kernel, const Term& head) {
    out_.finish(i_, head);
    out_.add_step(kernel);
  }

  Term variable(std::string_view name, const Term& start) {
    code_.line("{} {} = {};", c_type(start.dtype), name, start.text);
    return out_.term(start.dtype, std::string(name));
  }

  /// This element's index along one axis.
  std::string along(Index axis) {
    return out_.index(offset_in({shape_, Dims::filled(shape_.size(), 0).with(axis, 1)}, i_));
  }
  /// Its offset by these strides.
  std::string offset(const Dims& strides, Index first) const {
    return offset_in({shape_, strides, first}, i_);
  }
  std::string offset_but_for(const View& x, Index axis) const {
    return offset(x.layout.strides.with(axis, 0), x.layout.offset);
  }

  Term pool(const Pool& op) {
    const Geometry geometry = op.window.resolve(x_.shape(), op.kernel);
    const std::string pixel = out_.index(fmt::format("i / {}", shape_.back()));
    Term y = variable("y", start_of(op.reducer, x_.dtype));
    code_.line("int count = 0;");
    code_.line("for (index tap = 0; tap < {}; ++tap) {{", op.kernel.product());
    const Writer::Tap tap = out_.tap(geometry, x_.layout, pixel, "tap");
    std::string counts = op.count_padding ? "true" : tap.is_inside;
    for (Index axis = 0; op.count_padding && !op.count_overhang && axis < geometry.rank(); ++axis) {
      counts += fmt::format(" && {} < {}", tap.sources[axis],
                            geometry.input[axis] + geometry.after[axis]);
    }
    code_.line("count += {};", counts);
    code_.line("if ({}) {{", tap.is_inside);
    const Term x = out_.load(
        x_, fmt::format("{} + i % {} * {}", tap.offset, shape_.back(), x_.layout.strides.back()));
    code_.line("y = {};", reduction_step(op.reducer, y, x).text);
    code_.line("}}");
    code_.line("}}");
    return op.reducer == Reducer::mean ? real("{0} / count", y) : y;
  }

  Term resample(Index axis) {
    const Shape& table = lowering_.input(1).shape();
    const std::string row = along(axis);
    Term y = variable("y", Real(0));
    code_.line("for (index tap = 0; tap < {}; ++tap) {{", table[1]);
    const std::string entry = out_.index(fmt::format("{} * {} + tap", row, table[1]));
    const Term x =
        out_.load(x_, fmt::format("{} + {}", offset_but_for(x_, axis),
                                  step_to(axis, out_.read(lowering_.input(1), table, entry))));
    code_.line("y = {};",
               mul_add(Real(x), Real(out_.read(lowering_.input(2), table, entry)), Real(y)).text);
    code_.line("}}");
    return y;
  }

  Term concat(Index axis) {
    const std::string at = along(axis);
    Term y = variable("y", {nullptr, x_.dtype, "0"});
    for (Index first = 0; const Value part : lowering_.group.root->inputs) {
      const View x = lowering_.plan.view(part);
      code_.line("if ({0} >= {1} && {0} < {2}) {{", at, first, first + part.shape()[axis]);
      code_.line("y = {};", out_.load(x, offset(x.layout.strides,
                                                x.layout.offset - first * x.layout.strides[axis]))
                                .text);
      code_.line("}}");
      first += part.shape()[axis];
    }
    return y;
  }

  Term pad(const Pad& op) {
    std::string is_inside = "true";
    for (Index axis = 0; axis < shape_.size(); ++axis) {
      if (op.before[axis] + op.after[axis] == 0) continue;
      is_inside += fmt::format(" && {0} >= {1} && {0} < {2}", along(axis), op.before[axis],
                               op.before[axis] + x_.shape()[axis]);
    }
    Term y = variable("y", out_.read(lowering_.input(1), shape_, i_));
    code_.line("if ({}) {{", is_inside);
    code_.line("y = {};",
               out_.load(x_, offset(x_.layout.strides,
                                    x_.layout.offset - dot(op.before, x_.layout.strides)))
                   .text);
    code_.line("}}");
    return y;
  }

  /// The offset of an index that the model gives. One out of range is the kernel's fault.
  std::string step_to(Index axis, const Term& given) {
    const Index extent = x_.shape()[axis];
    const std::string at = out_.index(
        fmt::format("{0} < 0 ? ((long){0} < -{1} ? FAULT : {0} + {1}) : ({0} < {1} ? {0} : FAULT)",
                    given.text, extent));
    return fmt::format("{} * {}", at, x_.layout.strides[axis]);
  }

  Term gather(Index axis) {
    const Value indices = lowering_.input(1);
    const Dims& strides = x_.layout.strides;
    const std::string number =
        out_.index(fmt::format("i / {} % {}", x_.shape().from(axis + 1).product(), indices.size()));
    const std::string step = step_to(axis, out_.read(indices, indices.shape(), number));
    return out_.load(
        x_, offset(strides.first(axis) + Dims::filled(indices.rank(), 0) + strides.from(axis + 1),
                   x_.layout.offset) +
                " + " + step);
  }

  Term gather_elements(Index axis) {
    return out_.load(x_, offset_but_for(x_, axis) + " + " +
                             step_to(axis, out_.read(lowering_.input(1), shape_, i_)));
  }

  Term gather_by_rows(Index batch_axes) {
    const Value indices = lowering_.input(1);
    const Dims& strides = x_.layout.strides;
    const Index count = indices.shape().back();
    std::string place =
        offset(strides.first(batch_axes) + Dims::filled(indices.rank() - 1 - batch_axes, 0) +
                   strides.from(batch_axes + count),
               x_.layout.offset);
    for (Index k = 0; k < count; ++k) {
      const std::string number = out_.index(
          fmt::format("i / {} * {} + {}", x_.shape().from(batch_axes + count).product(), count, k));
      place += " + " + step_to(batch_axes + k, out_.read(indices, indices.shape(), number));
    }
    return out_.load(x_, place);
  }

  const Lowering& lowering_;
  const Shape& shape_;
  Writer out_;
  Code& code_;
  std::string i_;
  View x_;
};

}  // namespace

void lower_map(const Lowering& lowering) { Map(lowering).write(); }

}  // namespace bitmill::gpu
