#include "ops/notation.h"

namespace bitmill {
namespace {

template <class T>
std::vector<T> elements_of(Value constant) {
  const Tensor tensor = convert(constant.constant()->load(), dtype_of<T>());
  return {tensor.data<T>(), tensor.data<T>() + tensor.size()};
}

}  // namespace

Value literal(Value like, double number) {
  const Tensor scalar = Tensor::of<double>({}, {number});
  if (like.is_typed()) return like.graph().constant(convert(scalar, like.dtype()));
  return make(ConvertLike{}, {like.graph().constant(scalar), like});
}

Value integers(Value beside, const std::vector<Index>& values) {
  return beside.graph().constant(Tensor::of({std::ssize(values)}, values));
}

std::vector<Index> to_integers(Value constant) {
  require(!is_float(constant.dtype()), "expected integers, found {}", constant.type());
  return elements_of<Index>(constant);
}

std::vector<double> to_reals(Value constant) { return elements_of<double>(constant); }

Dims to_dims(Value constant) {
  const std::vector<Index> values = to_integers(constant);
  return {values.begin(), values.end()};
}

Index to_integer(Value constant) {
  require(constant.size() == 1, "expected one integer, found {}", constant.type());
  return to_integers(constant)[0];
}

std::optional<double> as_scalar(Value value) {
  if (!value.constant() || value.size() != 1) return std::nullopt;
  return to_reals(value)[0];
}

void require_same_dtype(Value a, Value b) {
  require(a.dtype() == b.dtype(), "element types {} and {} differ", a.dtype(), b.dtype());
}

void require_float32(Value x) {
  if (x.dtype() != DType::f32) unsupported("only float32 is supported here, not {}", x.dtype());
}

void require_rank(Value x, Index least) {
  require(x.rank() >= least, "expected at least {} axes, found {}", least, x.type());
}

}  // namespace bitmill
