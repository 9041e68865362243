#include "ops/elimination.h"
#include <algorithm>
#include <cmath>
#include "ops/product.h"

namespace bitmill {
namespace {

/// Turns `a` into the identity, and does the same to `b`. Returns the determinant of `a`.
double eliminate(double* a, double* b, Index n) {
  double determinant = 1;
  for (Index column = 0; column < n; ++column) {
    Index best = column;
    for (Index row = column; row < n; ++row) {
      if (std::abs(a[row * n + column]) > std::abs(a[best * n + column])) best = row;
    }
    const double pivot = a[best * n + column];
    if (determinant != 0) determinant *= best == column ? pivot : -pivot;
    for (double* matrix : {a, b}) {
      for (Index i = 0; i < n; ++i) {
        matrix[column * n + i] =
            std::exchange(matrix[best * n + i], matrix[column * n + i]) / pivot;
      }
    }
    for (Index row = 0; row < n; ++row) {
      const double factor = a[row * n + column];
      for (Index i = 0; i < n && row != column; ++i) {
        for (double* matrix : {a, b}) matrix[row * n + i] -= factor * matrix[column * n + i];
      }
    }
  }
  return determinant;
}

}  // namespace

std::vector<TensorType> Invert::infer(Value x) const {
  require(x.rank() >= 2 && x.shape().back() == x.shape()[x.rank() - 2],
          "{} is not a stack of square matrices", x.shape());
  return {x.type(), {x.dtype(), batch_of(x.shape())}};
}

void Invert::evaluate(const Tensor& x, const Tensor& inverses, const Tensor& determinants) const {
  const Index n = x.shape().back();
  const Tensor work = own_copy(x);
  for (Index i = 0; i < x.size(); ++i) inverses.data<double>()[i] = i % n == i / n % n ? 1 : 0;
  for (Index i = 0; i < determinants.size(); ++i) {
    determinants.data<double>()[i] =
        eliminate(work.data<double>() + i * n * n, inverses.data<double>() + i * n * n, n);
  }
}

}  // namespace bitmill
