#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace bitmill {

enum class DType : std::uint8_t {
  boolean,
  u8,
  u16,
  u32,
  u64,
  i8,
  i16,
  i32,
  i64,
  f16,
  bf16,
  f32,
  f64
};

/// NumPy's name for the type: "bool", "int64", "float32".
std::string_view to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

/// Bytes in one element.
int size_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype >= DType::f16; }

/// An IEEE 754 half-precision number. It is for storage: arithmetic goes through float.
struct Half {
  std::uint16_t bits = 0;

  Half() = default;
  /// Rounds to nearest, ties to even.
  explicit Half(double value);
  explicit operator float() const;
};

/// The upper half of a float32. It is for storage too.
struct BFloat {
  std::uint16_t bits = 0;

  BFloat() = default;
  /// Rounds to nearest, ties to even.
  explicit BFloat(double value);
  explicit operator float() const;
};

constexpr bool is_16_bit_float(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// The DType of a C++ type.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, Half>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<T, BFloat>) {
    return DType::bf16;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::f32 : DType::f64;
  } else {
    static_assert(std::is_integral_v<T>, "not an element type");
    const int doublings = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
    return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::i8 : DType::u8) +
                              doublings);
  }
}

}  // namespace bitmill
