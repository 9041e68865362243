// Roots in which a group of work-items shares a row: reductions, softmax, norms and attention.
#include "gpu/writer.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"

namespace bitmill::gpu {
namespace {

/// Room for a row. Lanes read each other's parts of it only after `share`.
class Row {
 public:
  Row(const Lowering& lowering, Writer& out, Index count, Index length)
      : out_(out), length_(length), lanes_(out.each_row(count, length)) {
    if (4 * (length + 2 * lanes_) <= std::min<Index>(lowering.limits.local_bytes, 32 << 10)) {
      out.code.line("local float kept[{}];", length);
    } else {
      const View all = lowering.plan.temporary({DType::f32, {count, length}});
      out.code.line("global float* const kept = {} + row * {};", out.buffer(all, true), length);
    }
  }

  Index lanes() const { return lanes_; }

  /// Calls `body(element, position)` for this lane's elements, which it names `j`.
  void for_each(auto&& body) {
    out_.code.line("for (index j = lane; j < {}; j += {}) {{", length_, lanes_);
    body(Real(out_.term(DType::f32, "kept[j]")), out_.index(fmt::format("row * {} + j", length_)));
    out_.code.line("}}");
  }

  /// Replaces each element by a function of it and its position, and reduces `measure` of those.
  Real replace(Reducer reducer, auto&& function, Real (*measure)(const Real&) = nullptr) {
    const Term total = out_.term(DType::f32, fmt::format("total{}", passes_++));
    out_.code.line("float {} = {};", total.text, start_of(reducer, DType::f32).text);
    for_each([&](const Real& x, const std::string& position) {
      const Real y(function(x, position));
      out_.code.line("kept[j] = {};", y.text);
      out_.code.line("{} = {};", total.text,
                     reduction_step(reducer, total, measure != nullptr ? measure(y) : y).text);
    });
    return Real(out_.across_lanes(reducer, total));
  }

  /// Keeps e^(x - max x), and returns one over their sum.
  Real exponentiate(auto&& score) {
    const Real top = replace(Reducer::max, [&](const Real&, const std::string& position) {
      return real("{0}", score(position));
    });
    return Real(1) /
           replace(Reducer::sum, [&](const Real& x, const auto&) { return math::exp(x - top); });
  }

  void share() { out_.code.line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"); }

 private:
  Writer& out_;
  Index length_;
  Index lanes_;
  int passes_ = 0;
};

}  // namespace

void lower_rows(const Lowering& lowering) {
  const Index length = lowering.group.shape().back();
  Writer out(lowering);
  Row row(lowering, out, lowering.group.shape().product() / length, length);
  const auto feed = [&](const std::string& position) { return out.feed(position); };
  const auto* norm = lowering.root<Normalize>();
  const auto inverse_deviation = [&] {
    const Real sum = row.replace(
        Reducer::sum, [&](const Real&, const std::string& position) { return feed(position); });
    const Real mean = norm->centre ? sum / length : Real(0);
    const Real squares = row.replace(
        Reducer::sum, [&](const Real& x, const auto&) { return x - mean; },
        [](const Real& x) { return x * x; });
    return Real(1) / sqrt(squares / length + norm->epsilon);
  };
  const Real factor = norm != nullptr ? inverse_deviation() : row.exponentiate(feed);
  row.for_each(
      [&](const Real& x, const std::string& position) { out.finish(position, x * factor); });
  out.add_step(norm != nullptr ? "normalize" : "softmax");
}

// A short reduction has a work-item for each result, and a long one a group.
void lower_reduce(const Lowering& lowering) {
  constexpr Index kLongest = 128;
  const Reduce op =
      lowering.root<Reduce>() != nullptr ? *lowering.root<Reduce>() : Reduce{Reducer::sum, {1}};
  const Layout x = Layout::dense(lowering.input(0).shape());
  const DType dtype = lowering.group.root->types[0].dtype;
  const Index count = lowering.group.shape().product();
  const Index length = x.shape.pick(op.axes).product();
  const bool is_long = length > kLongest;
  Writer out(lowering);
  const Index lanes = is_long ? out.each_row(count, length) : 1;
  const std::string result = is_long ? "row" : out.each_position(count);

  Term y = out.term(dtype, "y");
  out.code.line("{} y = {};", c_type(dtype), start_of(op.reducer, dtype).text);
  out.code.line("for (index j = {}; j < {}; j += {}) {{", is_long ? "lane" : "0", length, lanes);
  const std::string position = out.index(offset_in(x.pick(other_axes(op.axes, x.rank())), result) +
                                         " + " + offset_in(x.pick(op.axes), "j"));
  out.code.line("y = {};", reduction_step(op.reducer, y, out.feed(position)).text);
  out.code.line("}}");
  if (is_long) {
    y = out.across_lanes(op.reducer, y);
    out.code.line("if (lane > 0) return;");
  }
  out.finish(result, op.reducer == Reducer::mean ? Real(y) / length : y);
  out.add_step("reduce");
}

// A group takes one query, so its scores never leave local memory.
void lower_attention(const Lowering& lowering) {
  const Attention& op = *lowering.root<Attention>();
  const Shape& shape = lowering.group.shape();
  const Shape queries = shape.first(shape.size() - 1);
  const Index keys = lowering.input(1).shape().back();
  Writer out(lowering);
  Row row(lowering, out, queries.product(), keys);
  const std::string batch = out.index(fmt::format("row / {}", queries.back()));
  const auto element = [&](std::size_t input, std::string_view i, std::string_view j) {
    const View view = lowering.plan.view(lowering.input(input));
    const Layout all = over_batch(view.layout, batch_of(shape));
    return Real(out.load(
        view, fmt::format("{} + {} * {} + {} * {}", offset_in(all.first(all.rank() - 2), batch), i,
                          all.strides[all.rank() - 2], j, all.strides.back())));
  };
  const auto sum_over = [&](Index count, auto&& factors) {
    out.code.line("float sum = 0;");
    out.code.line("for (index k = 0; k < {}; ++k) {{", count);
    const auto [a, b] = factors();
    out.code.line("sum = fma({}, {}, sum);", a.text, b.text);
    out.code.line("}}");
    return Real(out.term(DType::f32, "sum"));
  };

  const std::string query = out.index(fmt::format("row % {}", queries.back()));
  const Real factor = row.exponentiate([&](const std::string& position) {
    Real score = sum_over(lowering.input(0).shape().back(),
                          [&] {
                            return std::pair{element(0, query, "k"), element(1, "k", "j")};
                          }) *
                 op.scale;
    const auto of_score = [&](std::size_t input) {
      return Real(out.read(lowering.input(input), queries + Shape{keys}, position));
    };
    if (lowering.input(4)) score = fn::Blend::apply<Real>(of_score(4), score, op.fill);
    return lowering.input(3) ? score + of_score(3) : score;
  });
  row.share();
  out.code.line("for (index j = lane; j < {}; j += {}) {{", shape.back(), row.lanes());
  const Real y =
      sum_over(keys,
               [&] {
                 return std::pair{Real(out.term(DType::f32, "kept[k]")), element(2, "k", "j")};
               }) *
      factor;
  out.finish(out.index(fmt::format("row * {} + j", shape.back())),
             op.zero_nan_weights ? select(is_nan(factor), Real(0), y) : y);
  out.code.line("}}");
  out.add_step("attention");
}

}  // namespace bitmill::gpu
