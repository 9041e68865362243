#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bitmill/dims.h"
#include "bitmill/dtype.h"

namespace bitmill {

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  Index size() const { return shape.product(); }
  /// Throws if an extent is negative, or if the tensor would pass `kMaxTensorBytes`.
  Index bytes() const;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

inline constexpr Index kMaxTensorBytes = Index{1} << 40;

/// "float32[1, 3, 224, 224]".
std::string to_string(const TensorType& type);

/// A dense array in row-major order. Like a span, it is a handle: copies share the elements.
class Tensor {
 public:
  Tensor() = default;

  /// Allocates the elements and leaves them unset.
  explicit Tensor(const TensorType& type);

  /// Refers to elements that exist already. `owner`, if given, keeps them alive.
  Tensor(const TensorType& type, const void* data, std::shared_ptr<const void> owner = {})
      : type_(type),
        data_(static_cast<std::byte*>(const_cast<void*>(data))),
        owner_(std::move(owner)) {}

  /// A tensor with a copy of `values`.
  template <class T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor({dtype_of<T>(), shape});
    tensor.require_size(std::ssize(values));
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  Index rank() const { return type_.shape.size(); }
  Index size() const { return type_.size(); }

  std::span<std::byte> bytes() const { return {data_, static_cast<std::size_t>(type_.bytes())}; }
  std::byte* raw() const { return data_; }

  /// Throws unless T is the element type.
  template <class T>
  T* data() const {
    require_dtype(dtype_of<T>());
    return reinterpret_cast<T*>(data_);
  }
  template <class T>
  std::span<T> values() const {
    return {data<T>(), static_cast<std::size_t>(size())};
  }

  /// The same elements under another shape.
  Tensor reshaped(const Shape& shape) const;

 private:
  void require_dtype(DType dtype) const;
  void require_size(Index size) const;

  TensorType type_;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// An input or an output of a model.
struct TensorInfo {
  static constexpr Index kDynamic = -1;

  std::string name;
  DType dtype = DType::f32;
  /// Empty if even the rank is left open; `kDynamic` for an extent that may change.
  std::optional<Shape> shape;

  bool is_static() const { return shape && !shape->contains(kDynamic); }
};

/// "float32[?, 128]".
std::string describe_type(const TensorInfo& info);

}  // namespace bitmill
