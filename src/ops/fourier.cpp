#include "ops/fourier.h"
#include <bit>
#include <numbers>
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/notation.h"
#include "ops/product.h"
#include "ops/shaping.h"

namespace bitmill {
namespace {

/// A transform is one product while that takes at most this many multiply-adds for each point.
constexpr Index kMostDirectMacs = 520;
/// The longest transform that a stage of a longer one does: preferably, and if primes force it.
constexpr Index kRadix = 32;
constexpr Index kLargestRadix = 256;

/// The powers of e^(sign 2 pi i / n), as constants in the graph and the element type of `like`.
class Roots {
 public:
  Roots(Value like, Index n, double sign) : like_(like), n_(n), parts_({DType::f64, {n, 2}}) {
    for (Index k = 0; k < n; ++k) {
      const double angle =
          sign * 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
      const auto exact = [](double x) { return std::abs(x) < 1e-15 ? 0 : x; };
      parts_.data<double>()[2 * k] = exact(series::cos(angle));
      parts_.data<double>()[2 * k + 1] = exact(series::sin(angle));
    }
  }

  /// Multiplying by root^power takes this much of part `from` to part `to`.
  double share(Index power, Index from, Index to) const {
    const double part = parts_.data<double>()[2 * (power % n_) + (from ^ to)];
    return from > to ? -part : part;
  }

  Value table(const Shape& shape, auto&& element) const {
    const Tensor table({DType::f64, shape});
    double* next = table.data<double>();
    for_each_index(shape, [&](const Dims& index) { *next++ = element(index); });
    return like_.graph().constant(convert(table, like_.dtype()));
  }

  /// z [2, rows, columns, B] times root^power(row, column).
  Value turn(Value z, auto&& power) const {
    const auto factors = [&](Index swap) {
      return table(z.shape().with(3, 1),
                   [&](const Dims& i) { return share(power(i[1], i[2]), i[0] ^ swap, i[0]); });
    };
    return z * factors(0) + slice(z, 0, 1, 2, -1) * factors(1);
  }

 private:
  Value like_;
  Index n_;
  Tensor parts_;
};

/// A factor of n for the next stage, or 0 if all are too large. Equal stages do the least work.
Index radix_of(Index n) {
  int stages = 1;
  for (Index reach = kRadix; reach < n; reach *= kRadix) ++stages;
  Index even = 2;
  while (fn::Power::apply<Index>(even, stages) < n) ++even;
  const auto distance = [&](Index radix) { return std::abs(radix - even); };
  Index best = 0;
  for (Index radix = kLargestRadix; radix > 1; --radix) {
    if (n % radix == 0 && (best == 0 || distance(radix) < distance(best))) best = radix;
  }
  return best;
}

Value transform_columns(Value z, double sign);

/// Bluestein's method. As j k = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a
/// chirp, which transforms of a power of two can do.
Value by_convolution(Value z, double sign) {
  const Index n = z.shape()[1];
  require(n < Index{1} << 31, "a transform of {} points is too long", n);
  const auto m = static_cast<Index>(std::bit_ceil<std::uint64_t>(2 * n - 1));
  const Roots roots(z, 2 * n, sign);
  const auto chirped = [&](Value x) {
    return reshape(roots.turn(split_axis(x, 1, 1), [](Index j, Index) { return j * j; }),
                   x.shape());
  };
  const Value filter = transform_columns(
      roots.table({2, m, 1},
                  [&](const Dims& i) {
                    const Index j = std::min(i[1], m - i[1]);
                    return j < n ? roots.share(j * j, i[0], 0) / static_cast<double>(m) : 0;
                  }),
      -1);
  const Value spectrum = transform_columns(fit_axis(chirped(z), 1, m), -1);
  const Value imaginary = slice(filter, 0, 1, 1);
  const Value product = spectrum * slice(filter, 0, 0, 1) +
                        slice(spectrum, 0, 1, 2, -1) * make(Concat{0}, {-imaginary, imaginary});
  return chirped(slice(transform_columns(product, 1), 1, 0, n));
}

/// The transform of z [parts, n, B] along n, by Cooley and Tukey's method. For n = r s, with inputs
/// j s + l and outputs k + r q: transform over j, turn by root^(k l), and transform over l.
Value transform_columns(Value z, double sign) {
  const Index n = z.shape()[1];
  const Index batch = z.shape()[2];
  const Index parts = z.shape()[0];
  const Index r = radix_of(n);
  if (r == 0) return by_convolution(fit_axis(z, 0, 2), sign);
  const Index s = n / r;
  const Roots roots(z, n, sign);
  const Value matrix = roots.table(
      {2, r, parts, r}, [&](const Dims& i) { return roots.share(i[1] * i[3] * s, i[2], i[0]); });
  Value y =
      make(MatMul{}, {reshape(matrix, {2 * r, parts * r}), reshape(z, {parts * r, s * batch})});
  if (s > 1) {
    y = roots.turn(reshape(y, {2, r, s, batch}), std::multiplies());
    y = transform_columns(reshape(transpose(y, {0, 2, 1, 3}), {2, s, r * batch}), sign);
  }
  return reshape(y, {2, n, batch});
}

/// Transforms `axis`, cut or padded to n points.
Value transform(const Fourier& op, Value x, Index axis, Index n) {
  const bool from_half = op.one_sided && op.inverse;
  const Index inputs = from_half ? n / 2 + 1 : n;
  const Shape result{op.one_sided && !op.inverse ? n / 2 + 1 : n, from_half ? 1 : 2};
  x = move_axis(fit_axis(x, axis, inputs), axis, -2);
  const Shape batch = batch_of(x.shape());
  const Index parts = x.shape().back();
  const Roots roots(x, n, op.inverse ? 1 : -1);
  // A bin of half a spectrum stands for its mirror image too, unless it is its own.
  const auto weight = [&](Index j) { return from_half && 2 * j % n != 0 ? 2.0 : 1.0; };

  Value y;
  if (inputs * parts <= kMostDirectMacs * n / result.product()) {
    const Value matrix = roots.table(Shape{inputs, parts} + result, [&](const Dims& i) {
      return weight(i[0]) * roots.share(i[0] * i[2], i[1], i[3]);
    });
    y = make(MatMul{}, {reshape(x, {batch.product(), inputs * parts}),
                        reshape(matrix, {inputs * parts, result.product()})});
  } else {
    Value z = transpose(reshape(x, {batch.product(), inputs, parts}), {2, 1, 0});
    if (from_half) z = z * roots.table({inputs, 1}, [&](const Dims& i) { return weight(i[0]); });
    z = transform_columns(fit_axis(z, 1, n), op.inverse ? 1 : -1);
    y = transpose(slice(slice(z, 0, 0, result[1]), 1, 0, result[0]), {2, 1, 0});
  }
  return move_axis(reshape(op.inverse ? y / n : y, batch + result), -2, axis);
}

void require_signal(Value x) {
  require(x.rank() >= 2 && is_float(x.dtype()) && (x.shape().back() == 1 || x.shape().back() == 2),
          "{} is not a real or a complex signal", x.type());
}

}  // namespace

Value Fourier::expand(Value x, Value axes, Value lengths) const {
  require_signal(x);
  const Dims along = to_axes(axes, x.rank() - 1, {});
  const Dims given = lengths ? to_dims(lengths) : Dims::filled(along.size(), -1);
  require(given.size() == along.size(), "lengths {} do not fit axes {}", given, along);
  for (Index turn = 0; turn < along.size(); ++turn) {
    const Index i = inverse ? turn : along.size() - 1 - turn;
    const Fourier one{inverse, one_sided && i == along.size() - 1};
    const Index extent = x.shape()[along[i]];
    const Index natural = one.one_sided && inverse ? 2 * (extent - 1) : extent;
    const Index n = given[i] == -1 ? natural : given[i];
    require(n > 0, "a transform cannot have {} points", n);
    x = transform(one, x, along[i], n);
  }
  return x;
}

Value ShortTimeFourier::expand(Value x, Value window, Value length, Value step) const {
  require_signal(x);
  const Index axis = x.rank() - 2;
  const Index samples = x.shape()[axis];
  const Index n = length ? to_integer(length) : (window ? window.size() : samples);
  const Index hop = std::min(to_integer(step), samples);
  require(hop > 0 && n > 0 && n <= samples && (!window || window.size() <= n),
          "frames of {} in steps of {} do not fit {} samples and the window", n, hop, samples);
  x = make(Unfold{axis, (samples - n) / hop + 1, hop, n}, {x});
  if (window) {
    const Index spare = n - window.size();
    x = x * pad(reshape(window, {window.size(), 1}), {spare / 2, 0}, {spare - spare / 2, 0},
                literal(window, 0));
  }
  return transform({false, one_sided}, x, axis + 1, n);
}

Value MelFilters::expand(Value count, Value length, Value rate, Value low, Value high) const {
  const auto real = [](Value x) { return reshape(convert(x, DType::f64), {}); };
  const auto mel = [&](Value hertz) { return function_of<fn::Log1p>(real(hertz) / 700); };
  const auto indices = [&](const Shape& shape) {
    return convert(counting(low.graph(), shape), DType::f64);
  };
  const Index filters = to_integer(count);
  const Value mels = mel(low) + indices({filters + 2}) * ((mel(high) - mel(low)) / (filters + 2));
  const Value corners =
      function_of<fn::Floor>((real(length) + 1) * 700 * function_of<fn::Expm1>(mels) / real(rate));
  const Value bins = indices({to_integer(length) / 2 + 1, 1});
  const Value peak = slice(corners, 0, 1, filters);
  const Value foot =
      where(less(bins, peak), slice(corners, 0, 0, filters), slice(corners, 0, 2, filters));
  return maximum(1 - absolute(bins - peak) / maximum(absolute(foot - peak), 1), 0);
}

}  // namespace bitmill
