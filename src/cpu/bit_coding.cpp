#include "cpu/bit_coding.h"

#include <bit>
#include <map>
#include <mutex>

#include "cpu/layer.h"
#include "ops/movement.h"
#include "ops/notation.h"

namespace bitmill::cpu {
namespace {

/// Entry j of a row counts, for each of its planes, the bits in which that agrees with j, times the
/// plane's weight. After the rows of a lone plane come those for 0, 1, ... channels of padding.
Tensor make_tables(Index chunk, Index planes, Index scale) {
  const Index size = Index{1} << chunk;
  const Index rows = planes == 1 ? size + chunk + 1 : size * size * ceil_div(planes, 2);
  Tensor tables({DType::u8, {rows, size}});
  std::vector<std::uint8_t> agreeing(size * size);
  for (Index i = 0; i < size * size; ++i) {
    agreeing[i] = (chunk - std::popcount<std::uint64_t>(i / size ^ i % size)) * scale;
  }
  for (Index row = 0; row < rows; ++row) {
    const Index plane = row / (size * size) * 2;
    const std::uint8_t* low = &agreeing[row % size * size];
    const std::uint8_t* high = &agreeing[row / size % size * size];
    std::transform(low, low + size, high, tables.data<std::uint8_t>() + row * size,
                   [&](int a, int b) {
                     if (planes == 1 && row >= size) return (row - size) * scale / 2;
                     return Index{a + (plane + 1 < planes ? 2 * b : 0)} << plane;
                   });
  }
  return tables;
}

}  // namespace

BitCoding::BitCoding(const Lowering& lowering)
    : x(lowering.input(0).shape()), chunk(lowering.kernels.bits.chunk) {
  if (const auto* op = lowering.group.root->op.as<IntegerConvolution>()) {
    is_convolution = true;
    geometry = op->plain.geometry(x, lowering.input(1).shape());
    groups = op->plain.groups;
    levels = op->levels;
  } else {
    x = {1, x.product() / x.back(), x.back()};
    geometry = Window().resolve(x, {1});
    levels = lowering.group.root->op.as<IntegerMatMul>()->levels;
  }
  filters = lowering.group.shape().back() / groups;
  channels = x.back() / groups;
  padded = Pad{Dims{0} + geometry.before, Dims{0} + geometry.after}.padded(x.first(x.size() - 1));
  obstacle = find_obstacle(lowering);
}

std::string_view BitCoding::find_obstacle(const Lowering& lowering) {
  const Levels& weights = levels.weights;
  const std::optional<Index> zero = zero_of_signs(weights, lowering.input(1), lowering.input(3));
  if (!zero) return "its weights are neither binary nor ternary";
  if (levels.x.count == 0 || levels.x.step > 2 || !lowering.input(2).constant()) {
    return "its input has more than 4 bits";
  }
  if (!is_convolution && lowering.input(1).rank() != 2) return "its weights are not one matrix";
  if (chunk == 0) return "bit kernels need AVX2";

  weights_zero = *zero;
  x_zero = to_integer(lowering.input(2));
  planes = std::max<Index>(std::bit_width<std::uint64_t>(levels.x.count - 1), 1);
  passes = weights.step == 2 && weights.low != weights_zero ? 1 : 2;
  chunks = ceil_div(channels, chunk);
  if (padded.product() * x.back() > x.product()) {
    const Index above = x_zero - levels.x.low;
    pads_halfway = above % levels.x.step != 0;
    scale = pads_halfway && channels % 2 == 1 ? 2 : 1;
    if (above < 0 || above > top() * levels.x.step || (pads_halfway && planes > 1)) {
      return "its padding is none of its input's levels";
    }
  }
  return is_faster_than_int8(lowering) ? "" : "int8 is faster for its shape";
}

/// By cycles for one row, as measured on Zen 5.
bool BitCoding::is_faster_than_int8(const Lowering& lowering) const {
  const Kernels& kernels = lowering.kernels;
  const auto count = [](Index a, Index b) { return static_cast<double>(ceil_div(a, b)); };
  const double vectors = count(filters, kernels.bits.width);
  const double rows =
      count(planes, 2) * count(filters, kernels.bits.width * kernels.bits.most_vectors);
  const double step = std::max(0.5 * vectors + 0.2 * rows, 0.9 * rows) +
                      2 * vectors / std::floor(255.0 / static_cast<double>(largest_entry()));
  const double by_table = static_cast<double>(steps()) * step + count(filters, kernels.lanes) +
                          3 * static_cast<double>(planes) * count(chunks, 8);
  const double by_bytes = 0.55 * static_cast<double>(geometry.kernel.product()) *
                          count(channels, Layer(lowering).dots().per_word) *
                          count(filters, kernels.lanes);
  const bool is_depthwise = channels == 1 && filters == 1;
  return !is_depthwise && by_table < by_bytes;
}

std::vector<std::uint16_t> BitCoding::padding() const {
  const Index level = (x_zero - levels.x.low) / levels.x.step;
  const Index size = Index{1} << chunk;
  std::vector<std::uint16_t> pixel(group_stride());
  for (Index number = 0; number < chunks; ++number) {
    const Index count = std::min(channels - number * chunk, chunk);
    for (Index plane = 0; plane < planes; ++plane) {
      const Index bits = (level >> plane & 1) * ((1 << count) - 1);
      const Index row = pads_halfway ? size + count : bits << plane % 2 * chunk;
      pixel[place(number) + plane / 2 * 8] += row * size / kPlaceBytes;
    }
  }
  return pixel;
}

const std::uint8_t* BitCoding::tables() const {
  static std::mutex mutex;
  static std::map<std::array<Index, 3>, Tensor> all;
  const std::scoped_lock lock(mutex);
  Tensor& tables = all[{chunk, planes, scale}];
  if (tables.raw() == nullptr) tables = make_tables(chunk, planes, scale);
  return tables.data<std::uint8_t>();
}

}  // namespace bitmill::cpu
