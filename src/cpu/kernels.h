// The float32 kernels, as a table of functions for one instruction set. A kernel computes one tile;
// threads, blocking and memory are its caller's business.
//
// Every table gives the same bits. Vectors run across outputs, so that each output is one chain of
// operations in a fixed order, and a reduction keeps `kPartials` partial results at any width.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/arithmetic.h"
#include "ops/reducer.h"

namespace bitmill::cpu {

/// A reduction sends element i to partial result i mod 16, and then folds those in halves.
inline constexpr Index kPartials = 16;

/// The cheap end of a layer, done while its sums are in registers: clamp(sum + bias + residual).
struct Finish {
  const float* bias = nullptr;      ///< One for each column.
  const float* residual = nullptr;  ///< Laid out like the output.
  bool clamps = false;
  float low = 0;
  float high = 0;
};

/// A stretch of a row of the left matrix. A convolution's rows have one for each row of its window.
struct Segment {
  Index offset;
  Index length;
};

/// out[r][c] (+)= sum over k of rows[r][shift + k-th offset in the segments] * panel[k][c]
struct PanelProduct {
  const float* const* rows;
  Index row_count;
  Index shift;
  const Segment* segments;
  Index segment_count;
  const float* panel;  ///< Each of its rows is `columns` rounded up to whole vectors.
  Index columns;       ///< At most `Kernels::panel_width`.
  float* out;
  Index out_stride;
  bool resume = false;  ///< Go on from the sums in `out`.
  Finish finish;
  /// Floats that later calls will read, counted from `panel`. They are fetched meanwhile.
  Interval prefetch;
};

/// Some outputs along the last spatial axis of a depthwise convolution or a pool.
struct WindowRow {
  /// The window's taps along the other axes, as far as they fall inside the input.
  struct Line {
    const float* input;    ///< [width][channels]
    const float* weights;  ///< [kernel][channels]
  };
  const Line* lines;
  Index line_count;
  Index width;
  Index channels;  ///< From one pixel, or one tap's weights, to the next.
  Index count;     ///< The channels to do.
  Index kernel;
  Index stride;
  Index dilation;
  Index before;
  Interval outputs;
  float* out;  ///< Output 0 of the row.
  Finish finish;
  const float* divisors = nullptr;  ///< For a mean: one for each output,
  float line_divisor = 1;           ///< times this.
};

/// The pixels of a square tile that lie inside an image.
struct Patch {
  Index offset;  ///< Of the tile's corner, which may lie outside.
  Index row_stride;
  Index pixel_stride;
  Interval rows;
  Interval columns;
};

/// Winograd's F(m x m, 3 x 3). In the transformed domain, a tile has (m + 2)^2 points that lie
/// `point_stride` floats apart, each with `count` channels.
struct Winograd {
  /// From nine taps, `point_stride` apart as well.
  void (*weights)(const float* taps, float* points, Index point_stride);
  void (*input)(const float* image, const Patch& patch, float* points, Index point_stride,
                Index count);
  void (*output)(const float* points, Index point_stride, Index count, float* image,
                 const Patch& patch, const Finish& finish);
};

/// A matrix that is read row by row.
struct Operand {
  const float* data;
  Index row_stride;
  bool repeats;  ///< Each row is one number, repeated.
};

/// A matrix that is written. It may be one of the operands.
struct Tile {
  float* data;
  Index row_stride;
  Index rows;
  Index columns;

  Operand operand() const { return {data, row_stride}; }
};

/// Memory that later calls will use. A kernel fetches as much of each as it writes itself.
struct Streams {
  std::array<const float*, 4> starts;
  int count = 0;
};

/// A function of the value so far, and of `others`. A clamp's bounds are one number for each row.
struct Link {
  int function;    ///< Its place in fn::Linkable.
  bool is_second;  ///< Of two operands, the value so far is.
  std::array<Operand, 2> others;
};

/// out = links[count - 1](... links[0](first))
struct Series {
  Operand first;
  const Link* links;
  Index count;
  Tile out;
  Streams ahead;
};

struct SoftmaxOptions {
  float scale = 1;
  Operand mask{};  ///< Added after scaling, if it has data.
  bool zero_nan_rows = false;
  Operand kept{};  ///< If it has data, a score becomes `fill` where this is zero, before the mask.
  float fill = 0;
};

struct Strides {
  Index row;
  Index column;
};

using MapKernel = void (*)(const Operand* operands, const Tile& out, const Streams& ahead);

struct Kernels {
  std::string_view isa;
  Index lanes;
  Index panel_width;

  void (*multiply)(const PanelProduct&);
  void (*depthwise)(const WindowRow&);
  void (*pool)(const WindowRow&, Reducer);
  Winograd winograd_2;
  Winograd winograd_4;

  /// By place in fn::Vectorised.
  std::array<MapKernel, fn::Vectorised::size> map;
  void (*run_series)(const Series&);
  void (*softmax)(const Operand& x, const Tile& out, const SoftmaxOptions&);
  void (*normalize)(const Operand& x, const Tile& out, float epsilon, bool centre);
  /// out[r] = the reduction of row r, which has `length` elements. A mean is left undivided.
  void (*reduce_rows)(Reducer, const float* x, Index length, float* out, Index rows);
  /// Row r of `out` is the sum over t of weights[r][t] * row sources[r][t] of `x`.
  void (*blend_rows)(const float* x, const Index* sources, const float* weights, Index taps,
                     const Tile& out);
  /// Moves bits, so it serves any four-byte type.
  void (*copy)(const float* source, Strides from, float* target, Strides to, Index rows,
               Index columns);

  /// Does multiply-adds in registers alone, and returns how many.
  Index (*exercise)(Index rounds);

  template <class F>
  void apply(const Tile& out, std::array<Operand, F::arity> operands) const {
    map[fn::Vectorised::index_of<F>()](operands.data(), out, {});
  }
};

/// Every table that this CPU can run, the widest last.
std::vector<const Kernels*> runnable_kernels();

/// The widest that BITMILL_ISA allows.
const Kernels& select_kernels();

}  // namespace bitmill::cpu
