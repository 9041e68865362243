#include "rewrite/levels.h"
#include <bitset>
#include <cmath>
#include <numeric>
#include "ops/notation.h"
#include "ops/packing.h"
#include "rewrite/quantized_form.h"

namespace bitmill {
namespace {

constexpr Index kMostLevels = 16;

using Codes = std::bitset<256>;

Codes between(double low, double high, double step = 1) {
  Codes codes;
  for (int code = 0; code < 256; ++code) {
    codes[code] = code >= low && code <= high && std::fmod(code - low, step) == 0;
  }
  return codes;
}

class Finder {
 public:
  /// Those that the tensor may hold. An int8 counts as the uint8 that is 128 more.
  Codes find(Value value) {
    if (!is_code(value.dtype()) || --budget_ < 0) return ~Codes();
    if (value.constant() && (value.size() <= Constant::kSmall || !value.constant()->recipe())) {
      return listed(value);
    }
    const auto [op, inputs] = making_of(value);
    if (op.as<FlipSign>() != nullptr) return find(inputs[0]);
    if (op == Elementwise::of<fn::Clamp>() && as_scalar(inputs[1]) && as_scalar(inputs[2])) {
      const double shift = value.dtype() == DType::i8 ? 128 : 0;
      return between(std::min(*as_scalar(inputs[1]), *as_scalar(inputs[2])) + shift,
                     *as_scalar(inputs[2]) + shift);
    }
    Codes codes;
    if (const auto* lookup = op.as<Lookup>()) {
      const Codes indices = find(inputs[0]);
      for (std::size_t code = 0; code < indices.size(); ++code) {
        codes[lookup->table[code]] = codes[lookup->table[code]] || indices[code];
      }
      return codes;
    }
    if (const auto* unpack = op.as<UnpackBits>(); unpack != nullptr && value.dtype() == DType::u8) {
      return between(0, (1 << unpack->packing.bits) - 1);
    }
    if (op == Elementwise::of<fn::Quantize>() && as_scalar(inputs[1])) {
      return quantized(inputs[0], *as_scalar(inputs[1]));
    }
    if (is_integer_layer(op)) return thresholded(inputs[4]);
    for (const Value input : std::span(inputs).first(op.picked_inputs(inputs.size()))) {
      codes |= find(input);
    }
    return codes.any() ? codes : ~codes;
  }

 private:
  /// The start of most constants shows that they have too many.
  static Codes listed(Value value) {
    const Constant& constant = *value.constant();
    const auto codes_in =
        [flip = value.dtype() == DType::i8 ? 128 : 0](std::span<const std::byte> bytes) {
          std::array<bool, 256> occurs{};
          for (const std::byte byte : bytes) occurs[static_cast<int>(byte)] = true;
          Codes codes;
          for (int code = 0; code < 256; ++code) codes[code ^ flip] = occurs[code];
          return codes;
        };
    if (std::array<std::byte, Constant::kSmall> start; value.size() > Constant::kSmall) {
      constant.read(0, start);
      if (codes_in(start).count() > kMostLevels) return ~Codes();
    }
    return codes_in(constant.load().bytes());
  }

  /// NaN has no sign, but it passes a clamp and becomes code 0.
  static Codes quantized(Value x, double zero) {
    const auto [op, inputs] = making_of(x);
    if (op == Elementwise::of<fn::Polarity>()) {
      return zero >= 1 && zero <= 254 ? between(zero - 1, zero + 1, 2) : ~Codes();
    }
    if (op != Elementwise::of<fn::Clamp>() || !as_scalar(inputs[1]) || !as_scalar(inputs[2])) {
      return ~Codes();
    }
    const auto code = [&](Value bound) {
      return std::clamp(std::rint(*as_scalar(bound)) + zero, 0.0, 255.0);
    };
    const bool is_never_nan = is_free_of_nan(inputs[0]);
    return between(std::min(code(inputs[1]), code(inputs[2])), code(inputs[2])) |
           Codes(is_never_nan ? 0 : 1);
  }

  static bool is_free_of_nan(Value x) {
    return x.dtype() == DType::i32 || making_of(x).op == Elementwise::of<fn::NanToZero>();
  }

  static Codes thresholded(Value table) {
    const std::vector<Index> rows = to_integers(table);
    const Index last = rows[0] + rows[table.shape()[1]] * (table.shape()[0] - 2);
    return between(static_cast<double>(std::min(rows[0], last)),
                   static_cast<double>(std::max(rows[0], last)),
                   static_cast<double>(rows[table.shape()[1]]));
  }

  int budget_ = 256;
};

}  // namespace

Levels levels_of(Value codes) {
  const Codes possible = Finder().find(codes);
  Levels levels{.low = -1, .step = 0};
  Index high = 0;
  for (Index code = 0; code < 256; ++code) {
    if (!possible[code]) continue;
    if (levels.low < 0) levels.low = code;
    levels.step = std::gcd(levels.step, code - levels.low);
    high = code;
  }
  levels.step = std::max<Index>(levels.step, 1);
  levels.count = (high - levels.low) / levels.step + 1;
  return levels.low >= 0 && levels.count <= kMostLevels ? levels : Levels();
}

}  // namespace bitmill
