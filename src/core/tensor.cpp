#include "bitmill/tensor.h"

#include "core/check.h"
#include "core/memory.h"

namespace bitmill {

Index TensorType::bytes() const {
  // An empty tensor is held to the limit too, so that no product of some of its extents overflows.
  Index bytes = size_of(dtype);
  for (const Index extent : shape) {
    require(extent >= 0, "shape {} has a negative extent", shape);
    if (__builtin_mul_overflow(bytes, std::max<Index>(extent, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      unsupported("{} is larger than the limit of {} GiB", *this, kMaxTensorBytes >> 30);
    }
  }
  return shape.contains(0) ? 0 : bytes;
}

std::string to_string(const TensorType& type) {
  return fmt::format("{}{}", type.dtype, type.shape);
}

std::string describe_type(const TensorInfo& info) {
  std::string extents = info.shape ? "" : "...";
  for (const Index extent : info.shape.value_or(Shape{})) {
    if (!extents.empty()) extents += ", ";
    extents += extent == TensorInfo::kDynamic ? "?" : std::to_string(extent);
  }
  return fmt::format("{}[{}]", info.dtype, extents);
}

Tensor::Tensor(const TensorType& type) : type_(type) {
  Memory memory = allocate(type.bytes());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor Tensor::reshaped(const Shape& shape) const {
  require_size(shape.product());
  return {{dtype(), shape}, data_, owner_};
}

void Tensor::require_dtype(DType dtype) const {
  require(type_.dtype == dtype, "expected {} elements, found {}", dtype, type_);
}

void Tensor::require_size(Index size) const {
  require(type_.size() == size, "{} cannot hold {} elements", type_, size);
}

}  // namespace bitmill
