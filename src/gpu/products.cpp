// Matrix products and convolutions: of floats, of codes, of bits, and with compressed weights.
#include <bit>

#include "gpu/tiles.h"
#include "ops/codes.h"
#include "ops/notation.h"

namespace bitmill::gpu {
namespace {

/// Either kind of layer as a convolution, whose groups are the product's batches; or else a product
/// with a matrix for each batch.
class Layer {
 public:
  explicit Layer(const Lowering& lowering)
      : lowering_(lowering),
        out_(lowering),
        code_(out_.code),
        x_(lowering.plan.view(lowering.input(0))) {
    const Shape& shape = lowering.group.shape();
    const Shape& weights = lowering.input(1).shape();
    if (const auto* integer = lowering.root<IntegerConvolution>()) levels_ = integer->levels;
    if (const auto* integer = lowering.root<IntegerMatMul>()) levels_ = integer->levels;
    const Convolution* convolution = lowering.root<IntegerConvolution>() != nullptr
                                         ? &lowering.root<IntegerConvolution>()->plain
                                         : lowering.root<Convolution>();
    if (convolution != nullptr) {
      geometry_ = convolution->geometry(x_.shape(), weights);
      groups_ = convolution->groups;
      channels_ = weights[1];
      taps_ = geometry_->kernel.product();
      order_ = Dims::range(2, weights.size()) + Dims{1, 0};
    } else {
      channels_ = x_.shape().back();
      order_ = Dims::range(0, weights.size());
      if (batch_of(weights).product() > 1) batch_ = batch_of(shape);
    }
    product_ = {.batches = groups_ * batch_.product(),
                .rows = shape.product() / shape.back() / batch_.product(),
                .columns = shape.back() / groups_,
                .depth = taps_ * channels_};
    product_.finish = [this](const Term& sum) { finish(sum); };
  }

  void write() {
    const bool has_bits = takes_bits();
    has_bits ? describe_bits() : describe_numbers();
    const bool is_depthwise = product_.columns == 1 && groups_ > 1;
    is_depthwise ? write_untiled(out_, product_) : write_tiled(out_, product_, lowering_.limits);
    const std::string_view kernel =
        is_depthwise ? "depthwise" : (geometry_ ? "convolution" : "matmul");
    out_.add_step(fmt::format("{}{}", has_bits ? "bit-" : "", kernel));
  }

 private:
  bool has_codes() const { return is_integer_layer(lowering_.group.root->op); }
  std::string filter() {
    return groups_ > 1 ? out_.index(fmt::format("batch * {} + n", product_.columns)) : "n";
  }
  std::string row() {
    return batch_.empty() ? "m" : out_.index(fmt::format("batch * {} + m", product_.rows));
  }

  /// Sets x to a function of element k of row m, if that is no padding. A group has so many
  /// elements in each pixel of `x`.
  void load_left(const View& x, Index channels, auto&& function) {
    std::string offset =
        fmt::format("({}k % {}) * {}", groups_ > 1 ? fmt::format("batch * {} + ", channels) : "",
                    channels, x.layout.strides.back());
    if (geometry_) {
      const Writer::Tap tap =
          out_.tap(*geometry_, x.layout, "m", out_.index(fmt::format("k / {}", channels)));
      code_.line("if ({}) {{", tap.is_inside);
      offset += " + " + tap.offset;
    } else {
      const Layout rows = over_batch(x.layout, batch_of(lowering_.group.shape()));
      offset += " + " + offset_in(rows.first(rows.rank() - 1), row());
      code_.line("{{");
    }
    code_.line("x = {};", function(x, offset));
    code_.line("}}");
  }

  /// With the filters last. A constant is stored so, and with `precision="fast"` as float16.
  View weights() const {
    const Value given = lowering_.input(1);
    if (!given.constant()) {
      return lowering_.plan.view(given).with(lowering_.plan.view(given).layout.pick(order_));
    }
    const bool halves = lowering_.halves_weights && given.dtype() == DType::f32 &&
                        std::ranges::all_of(given.constant()->load().values<float>(),
                                            [](float w) { return std::abs(w) <= 65504; });
    const TensorType type{halves ? DType::f16 : given.dtype(), given.shape().pick(order_)};
    if (halves) lowering_.plan.describe_step("f16", {});
    return packed(fmt::format("opencl/{}/{}", order_, halves), type,
                  [&](const Tensor& matrix, const Tensor& target) {
                    std::ranges::copy(convert(matrix, type.dtype).bytes(), target.raw());
                  });
  }

  View packed(const std::string& name, const TensorType& type, auto&& pack) const {
    const Value given = lowering_.input(1);
    const View view = lowering_.plan.packed(
        given, name, ceil_div(type.bytes(), 4), [&](const void* plain, float* target) {
          pack(copy_view({given.type(), plain}, Layout::dense(given.shape()).pick(order_)),
               Tensor(type, target));
        });
    return {view.buffer, type.dtype, Layout::dense(type.shape)};
  }

  Term weight(const View& view) {
    const Layout all = batch_.empty() ? view.layout : over_batch(view.layout, batch_);
    const std::string depth =
        batch_.empty() ? "k" : out_.index(fmt::format("batch * {} + k", product_.depth));
    return out_.load(view, fmt::format("{} + {} * {}", offset_in(all.first(all.rank() - 1), depth),
                                       filter(), all.strides.back()));
  }

  void describe_numbers() {
    const bool is_real = x_.dtype == DType::f32;
    product_.sums = is_real ? DType::f32 : DType::i32;
    product_.element = has_codes() ? "short" : c_type(product_.sums);
    product_.element_bytes = has_codes() ? 2 : 4;
    product_.step = is_real ? "fma(a, b, sum)" : "(uint)sum + (uint)a * (uint)b";
    product_.load_left = [this] {
      load_left(x_, channels_, [&](const View& x, const std::string& offset) {
        const std::string value = out_.load(x, offset).text;
        return has_codes() ? value + " - " + out_.read(lowering_.input(2), {}, "0").text : value;
      });
    };
    product_.load_right = [this, view = weights()] {
      const Term stored = weight(view);
      std::string w =
          view.dtype == DType::f16 ? fmt::format("from_half({})", stored.text) : stored.text;
      if (has_codes()) {
        w += " - " + out_.read(lowering_.input(3), lowering_.input(3).shape(), filter()).text;
      }
      if (const auto* op = lowering_.root<CompressedMatMul>()) {
        const Shape blocks{ceil_div(product_.depth, op->block), product_.columns};
        const std::string entry =
            out_.index(fmt::format("k / {} * {} + n", op->block, product_.columns));
        w = fmt::format("({} - {}) * {}", w, out_.read(lowering_.input(2), blocks, entry).text,
                        out_.read(lowering_.input(3), blocks, entry).text);
      }
      code_.line("x = {};", w);
    };
  }

  Index planes() const {
    return std::max<Index>(std::bit_width<std::uint64_t>(levels_.x.count - 1), 1);
  }

  bool takes_bits() const {
    constexpr Index kLeastChannels = 16;
    if (!has_codes() || levels_.x.count == 0 || channels_ < kLeastChannels || !batch_.empty()) {
      return false;
    }
    return lowering_.input(2).constant() &&
           zero_of_signs(levels_.weights, lowering_.input(1), lowering_.input(3));
  }

  // An input is low + step * (its planes' bits), and `low` is one more plane whose bits are all
  // set. A word of the left side comes with its plane's factor, and one of the right is the
  // channels with a weight of 1 and those with -1.
  void describe_bits() {
    const Index words = ceil_div(channels_, 32);
    const Index low = levels_.x.low - to_integer(lowering_.input(2));
    const Index terms = planes() + (low != 0 ? 1 : 0);
    const View bits = pack_input(words, terms);
    product_.depth = taps_ * words * terms;
    product_.sums = DType::i32;
    product_.element = "int2";
    product_.element_bytes = 8;
    product_.step = "sum + a.y * (popcount(a.x & b.x) - popcount(a.x & b.y))";
    product_.load_left = [=, this] {
      load_left(bits, words * terms, [&](const View& x, const std::string& offset) {
        return fmt::format("(int2)({0}, k % {1} < {2} ? {3} << (int)(k % {1}) : {4})",
                           out_.load(x, offset).text, terms, planes(), levels_.x.step, low);
      });
    };
    product_.load_right = [=, this, signs = pack_signs(words)] {
      code_.line("x = vload2(k / {} * {} + {}, {});", terms, lowering_.group.shape().back(),
                 filter(), out_.buffer(signs));
    };
    const bool is_binary = levels_.weights.step == 2;
    lowering_.plan.describe_step(fmt::format("w{}a{}", is_binary ? 1 : 2, planes()), {});
  }

  /// A pixel becomes [groups][words][terms].
  View pack_input(Index words, Index terms) const {
    const Shape& shape = x_.shape();
    const View bits = lowering_.plan.temporary(
        {DType::i32, shape.with(shape.size() - 1, groups_ * words * terms)});
    Writer out(lowering_);
    out.each_position(bits.shape().product());
    out.code.line("const int plane = i % {0}, first = i / {0} % {1} * 32;", terms, words);
    out.code.line("uint bits = plane < {} ? 0 : ~0u;", planes());
    out.code.line("for (int c = 0; plane < {} && c < min(32, {} - first); ++c) {{", planes(),
                  channels_);
    const Term x = out.load(
        x_, offset_in(x_.layout,
                      out.index(fmt::format("i / {} * {} + first + c", words * terms, channels_))));
    out.code.line("bits |= (uint)(({} - {}) / {} >> plane & 1) << c;", x.text, levels_.x.low,
                  levels_.x.step);
    out.code.line("}}");
    out.store(bits, "i", out.term(DType::i32, "bits"));
    out.add_helper("pack-bits", x_, bits);
    return bits;
  }

  View pack_signs(Index words) const {
    const Index filters = lowering_.group.shape().back();
    const Index zero = *zero_of_signs(levels_.weights, lowering_.input(1), lowering_.input(3));
    return packed(fmt::format("opencl/signs/{}/{}", order_, zero),
                  {DType::i32, {taps_ * words, filters, 2}},
                  [&](const Tensor& matrix, const Tensor& target) {
                    std::ranges::fill(target.values<std::int32_t>(), 0);
                    const std::uint8_t* code = matrix.data<std::uint8_t>();
                    for (Index k = 0; k < taps_ * channels_; ++k) {
                      const Index channel = k % channels_;
                      std::int32_t* pair = target.data<std::int32_t>() +
                                           (k / channels_ * words + channel / 32) * filters * 2;
                      for (Index f = 0; f < filters; ++f, ++code, pair += 2) {
                        if (*code != zero) pair[*code < zero ? 1 : 0] |= 1 << channel % 32;
                      }
                    }
                  });
  }

  void finish(Term sum) {
    const std::string column = filter();
    if (has_codes() && lowering_.input(4)) {
      const Value table = lowering_.input(4);
      const auto entry = [&](Index k) {
        return Whole(out_.read(table, table.shape(),
                               out_.index(fmt::format("{} + {}", k * table.shape()[1], column))));
      };
      Whole level = entry(0);
      const Whole step = entry(1);
      for (Index k = 2; k < table.shape()[0]; ++k) {
        level = select(sum < entry(k), level, level + step);
      }
      sum = as_byte(level);
    }
    out_.finish(
        out_.index(fmt::format("{} * {} + {}", row(), lowering_.group.shape().back(), column)),
        sum);
  }

  const Lowering& lowering_;
  Writer out_;
  Code& code_;
  View x_;
  std::optional<Geometry> geometry_;
  LayerLevels levels_;
  Index groups_ = 1;
  Index channels_;  ///< Of one group.
  Index taps_ = 1;
  Shape batch_;  ///< Empty if one matrix serves every row.
  Dims order_;   ///< It puts the weights' filters last.
  Product product_;
};

}  // namespace

void lower_product(const Lowering& lowering) { Layer(lowering).write(); }

}  // namespace bitmill::gpu
