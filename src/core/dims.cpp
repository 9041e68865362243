#include "bitmill/dims.h"

#include "core/check.h"

namespace bitmill {

Dims Dims::filled(Index size, Index value) {
  Dims dims;
  while (dims.size() < size) dims.push_back(value);
  return dims;
}

Dims Dims::range(Index first, Index last) {
  Dims dims;
  for (Index value = first; value < last; ++value) dims.push_back(value);
  return dims;
}

Dims Dims::with(Index axis, Index value) const {
  Dims dims = *this;
  dims[axis] = value;
  return dims;
}

Dims Dims::pick(const Dims& axes) const {
  Dims dims;
  for (const Index axis : axes) dims.push_back((*this)[axis]);
  return dims;
}

Index Dims::product() const {
  Index product = 1;
  for (const Index value : *this) {
    if (__builtin_mul_overflow(product, value, &product)) {
      fail("shape {} is too large", to_string(*this));
    }
  }
  return product;
}

void Dims::throw_too_long() { unsupported("a tensor may have at most {} axes", kMaxRank); }

Dims operator+(Dims a, const Dims& b) {
  for (const Index value : b) a.push_back(value);
  return a;
}

std::string to_string(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

}  // namespace bitmill
