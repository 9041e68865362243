#include "graph/convert.h"

#include "core/arithmetic.h"
#include "core/dispatch.h"

namespace bitmill {
namespace {

template <class To, class From>
To converted(From x) {
  if constexpr (is_16_bit_float(dtype_of<From>())) {
    return converted<To>(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (std::is_floating_point_v<From> || is_16_bit_float(dtype_of<To>())) {
    return narrow<To>(static_cast<double>(x));
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace

void Convert::evaluate(const Tensor& x, const Tensor& y) const {
  dispatch(x.dtype(), [&]<class From>(Tag<From>) {
    dispatch(to, [&]<class To>(Tag<To>) {
      std::ranges::transform(x.values<From>(), y.data<To>(), converted<To, From>);
    });
  });
}

Value convert(Value x, DType dtype) {
  return x.is_typed() && x.dtype() == dtype ? x : make(Convert{dtype}, {x});
}

Tensor convert(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Tensor y({dtype, x.shape()});
  Convert{dtype}.evaluate(x, y);
  return y;
}

}  // namespace bitmill
