// From a DType known at run time to a C++ type.
#pragma once

#include <cstdint>
#include <type_traits>

#include "bitmill/dtype.h"
#include "core/check.h"

namespace bitmill {

template <class T>
using Tag = std::type_identity<T>;

/// Calls `function(Tag<T>{})` for the element type T that `dtype` names.
decltype(auto) dispatch(DType dtype, auto&& function) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return function(Tag<bool>{});
    case DType::u8:      return function(Tag<std::uint8_t>{});
    case DType::u16:     return function(Tag<std::uint16_t>{});
    case DType::u32:     return function(Tag<std::uint32_t>{});
    case DType::u64:     return function(Tag<std::uint64_t>{});
    case DType::i8:      return function(Tag<std::int8_t>{});
    case DType::i16:     return function(Tag<std::int16_t>{});
    case DType::i32:     return function(Tag<std::int32_t>{});
    case DType::i64:     return function(Tag<std::int64_t>{});
    case DType::f16:     return function(Tag<Half>{});
    case DType::bf16:    return function(Tag<BFloat>{});
    case DType::f32:     return function(Tag<float>{});
    case DType::f64:     break;
  }
  // clang-format on
  return function(Tag<double>{});
}

/// Whether operators do arithmetic in this type.
constexpr bool is_number(DType dtype) { return dtype != DType::boolean && !is_16_bit_float(dtype); }

/// Throws unless `is_number(dtype)`.
inline void require_number(DType dtype) {
  if (!is_number(dtype)) unsupported("arithmetic in {} is not supported", dtype);
}

/// Like `dispatch`, for the types with arithmetic.
void dispatch_number(DType dtype, auto&& function) {
  require_number(dtype);
  dispatch(dtype, [&]<class T>(Tag<T> tag) {
    if constexpr (is_number(dtype_of<T>())) function(tag);
  });
}

/// Calls `function` with an unsigned type as wide as `dtype`, for work that only moves elements.
void dispatch_width(DType dtype, auto&& function) {
  // clang-format off
  switch (size_of(dtype)) {
    case 1:  return function(Tag<std::uint8_t>{});
    case 2:  return function(Tag<std::uint16_t>{});
    case 4:  return function(Tag<std::uint32_t>{});
    default: return function(Tag<std::uint64_t>{});
  }
  // clang-format on
}

}  // namespace bitmill
