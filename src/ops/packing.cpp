#include "ops/packing.h"
#include <algorithm>

namespace bitmill {

TensorType UnpackBits::infer(Value bytes) const {
  const TensorType type{packing.is_signed ? DType::i8 : DType::u8, shape};
  require(bytes.dtype() == DType::u8 && bytes.size() == packing.bytes_for(type.bytes()),
          "{} does not hold {} elements of {} bits", bytes.type(), shape, packing.bits);
  return type;
}

void UnpackBits::evaluate(const Tensor& bytes, const Tensor& y) const {
  const std::uint8_t* packed = bytes.data<std::uint8_t>();
  const int mask = (1 << packing.bits) - 1;
  const int sign = packing.is_signed ? 1 << (packing.bits - 1) : 0;
  for (Index i = 0; std::byte & element : y.bytes()) {
    const int code = packed[i * packing.bits / 8] >> packing.shift_of(i) & mask;
    element = static_cast<std::byte>((code ^ sign) - sign);
    ++i;
  }
}

TensorType PackBits::infer(Value x) const {
  require(size_of(x.dtype()) == 1, "cannot pack {}", x.dtype());
  return {DType::u8, {packing.bytes_for(x.size())}};
}

void PackBits::evaluate(const Tensor& x, const Tensor& bytes) const {
  const auto mask = static_cast<std::byte>((1 << packing.bits) - 1);
  std::ranges::fill(bytes.bytes(), std::byte{0});
  for (Index i = 0; const std::byte element : x.bytes()) {
    bytes.raw()[i * packing.bits / 8] |= (element & mask) << packing.shift_of(i);
    ++i;
  }
}

TensorType BitCast::infer(Value x) const {
  const int from = size_of(x.dtype());
  if (from >= size_of(to)) {
    return {to, from == size_of(to) ? x.shape() : x.shape() + Shape{from / size_of(to)}};
  }
  require(x.rank() > 0 && x.shape().back() * from == size_of(to), "{} does not make elements of {}",
          x.type(), to);
  return {to, x.shape().first(x.rank() - 1)};
}

void BitCast::evaluate(const Tensor& x, const Tensor& y) const {
  std::ranges::transform(x.bytes(), y.raw(), [&](std::byte byte) {
    return to == DType::boolean ? std::min(byte, std::byte{1}) : byte;
  });
}

}  // namespace bitmill
