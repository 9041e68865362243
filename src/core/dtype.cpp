#include "bitmill/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <bit>
#include "core/dispatch.h"

namespace bitmill {
namespace {

constexpr std::array<std::string_view, 13> kNames = {
    "bool",  "uint8", "uint16",  "uint32",   "uint64",  "int8",   "int16",
    "int32", "int64", "float16", "bfloat16", "float32", "float64"};

constexpr int kHalfSign = 0x8000;
constexpr int kHalfInfinity = 0x7C00;
constexpr int kHalfNaN = 0x7E00;

}  // namespace

std::string_view to_string(DType dtype) { return kNames[static_cast<int>(dtype)]; }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

int size_of(DType dtype) {
  return dispatch(dtype, []<class T>(Tag<T>) { return static_cast<int>(sizeof(T)); });
}

// A finite half is a whole number of steps of 2^(e - 10), where e >= -14 is its exponent.
// The leading one of a normal number carries into the exponent field, as does rounding up.
Half::Half(double value) {
  const double size = std::abs(value);
  int magnitude = std::isnan(value) ? kHalfNaN : kHalfInfinity;
  if (size < 65536) {
    const int exponent = std::max(std::ilogb(size), -14);
    magnitude =
        ((exponent + 14) << 10) + static_cast<int>(std::rint(std::ldexp(size, 10 - exponent)));
  }
  bits = static_cast<std::uint16_t>(magnitude | (std::signbit(value) ? kHalfSign : 0));
}

Half::operator float() const {
  const int magnitude = bits & ~kHalfSign;
  const int field = std::max(magnitude >> 10, 1);
  float size = std::ldexp(static_cast<float>(magnitude - ((field - 1) << 10)), field - 25);
  if (magnitude == kHalfInfinity) size = std::numeric_limits<float>::infinity();
  if (magnitude > kHalfInfinity) size = std::numeric_limits<float>::quiet_NaN();
  return (bits & kHalfSign) != 0 ? -size : size;
}

BFloat::BFloat(double value) {
  if (std::isnormal(value)) {  // To 8 significant bits here, so that it is rounded only once.
    const int step = std::max(std::ilogb(value), -126) - 7;
    value = std::ldexp(std::rint(std::ldexp(value, -step)), step);
  }
  bits = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16);
}

BFloat::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace bitmill
