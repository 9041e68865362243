// The kernels, as a table of functions for one instruction set. A kernel computes one tile;
// threads, blocking and memory are its caller's business.
//
// Every table gives the same bits. Vectors run across outputs, so that each output is one chain of
// operations in a fixed order, and a reduction keeps `kPartials` partial results at any width.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include <cstdint>
#include "core/arithmetic.h"
#include "cpu/lanes.h"
#include "ops/reducer.h"

namespace bitmill::cpu {

/// A reduction sends element i to partial result i mod 16, and then folds those in halves.
inline constexpr Index kPartials = 16;

/// Kernels move words, whose pointers are to float whatever they hold.
inline constexpr Index kWordBytes = 4;

/// The cheap end of a layer, done while its sums are in registers: clamp(sum + bias + residual).
/// For integers it is sum + bias - zero * weight_sums.
struct Finish {
  const float* bias = nullptr;      ///< One for each column.
  const float* residual = nullptr;  ///< Laid out like the output.
  bool clamps = false;
  float low = 0;
  float high = 0;
  const float* weight_sums = nullptr;  ///< One for each column, up to a whole vector.
  std::int32_t zero = 0;               ///< The input's zero point.
};

/// A stretch of a row of the left matrix. A convolution's rows have one for each row of its window.
struct Segment {
  Index offset;  ///< In bytes.
  Index length;  ///< In words.
};

/// out[r][c] (+)= sum over k of rows[r][shift + k-th offset in the segments] * panel[k][c]
struct PanelProduct {
  const void* const* rows;
  Index row_count;
  Index shift;  ///< In bytes.
  const Segment* segments;
  Index segment_count;
  const float* panel;  ///< Each of its rows is `columns` rounded up to whole vectors.
  Index columns;       ///< At most `Kernels::panel_width`.
  float* out;          ///< For integers, a tile that is as wide as the panel.
  Index out_stride;
  bool resume = false;  ///< Go on from the sums in `out`.
  Finish finish;
  /// Floats that later calls will read, counted from `panel`. They are fetched meanwhile.
  Interval prefetch;
};

/// Some outputs along the last spatial axis of a depthwise convolution or a pool.
struct WindowRow {
  /// The window's taps along the other axes, as far as they fall inside the input. An integer
  /// convolution has them all, in whole bundles of `Dots::lines`, with the weights at the first of
  /// each.
  struct Line {
    const void* input;     ///< [width][channels]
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
  float* out;  ///< Output 0 of the row. A pool of codes writes bytes.
  Index out_stride;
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
  void (*input)(const void* image, const Patch& patch, std::int32_t zero, float* points,
                Index point_stride, Index count);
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
  int function;    ///< Its place in lanes::Linked.
  bool is_second;  ///< Of two operands, the value so far is.
  std::array<Operand, 2> others;
  const std::uint8_t* table;
};

/// out = links[count - 1](... links[0](first))
struct Series {
  Operand first;
  const Link* links;
  Index count;
  Tile out;
  Streams ahead;
  Index first_bytes = kWordBytes;  ///< Of an element: 1, 2 or 4.
  Index out_bytes = kWordBytes;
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

/// From an integer x to a code: clamp(round(y) + zero, low, high). y must be finite.
struct Rescaling {
  enum class Form {
    scaled,       ///< y = x * factor
    shifted,      ///< y = x * factor + offset
    with_addend,  ///< y = x * factor + addend * addend_factor + offset
    multiplied,   ///< y = MultiplyHigh(x, factor)
    fixed_point,  ///< y = RoundingShift(MultiplyHigh(x, factor), offset)
    float64,      ///< y = MultiplyByFloat64(x, factor, offset)
  };

  Form form;
  const float* factors;  ///< These two have a word for each column, up to a whole vector.
  const float* offsets;
  const std::uint8_t* addend;  ///< Laid out like the output.
  float addend_factor;
  std::int32_t zero;
  std::int32_t low;
  std::int32_t high;
};

/// `first`; then the table if there is one, or else `second` if it has factors. That one has an
/// addend.
struct Requantization {
  const float* sums;  ///< Whole vectors of them may be read.
  Index sums_stride;
  Index rows;
  Index columns;
  std::uint8_t* out;
  Index out_stride;
  Rescaling first;
  Rescaling second;
  const std::uint8_t* table;
  /// In place of all those, as an integer layer has them. Rows are whole vectors long.
  Operand thresholds;
  Index threshold_count;
};

/// Packs each column of a matrix of codes, less its zero point, into words.
struct WordPacking {
  const std::uint8_t* codes;
  bool is_signed;
  Index row_stride;
  Index rows;
  Index columns;
  const std::int32_t* zeros;
  Index bits;  ///< Of each code in a word: 4, 8 or 16.
  float* out;
  Index out_stride;
  float* sums;  ///< If not null, each column's sum is added to it.
};

/// Turns some rows of a panel of such words into (code - zero) * scale. It makes whole words'
/// worth.
struct WordExpansion {
  const float* words;
  Index bits;
  bool is_signed;
  Index rows;
  Index stride;
  const float* zeros;
  const float* scales;
  float* out;
};

/// The kernels of one inner product.
struct Dots {
  Index per_word = 0;  ///< Elements of either side.
  Index lines = 0;     ///< Of a depthwise window that share a word.
  void (*multiply)(const PanelProduct&) = nullptr;
  void (*depthwise)(const WindowRow&) = nullptr;
};

/// The unit of a row's place in a table of the bit kernels.
inline constexpr Index kPlaceBytes = 8;

/// Gives each chunk of some pixels the place of its row in each table. A row's number is the
/// chunk's lower bit plane, with the next above it. A pixel becomes [chunks / 8][tables][8]. It
/// reads whole vectors.
struct BitPacking {
  const std::uint8_t* codes;
  Index pixel_stride;
  Index pixels;
  Index channels;
  Index low;
  Index step;  ///< 1 or 2.
  Index planes;
  std::uint16_t* out;
  Index out_stride;
};

/// Adds to each sum, for each step, the entry that its filter's byte selects from the row's table.
struct BitProduct {
  const void* const* rows;
  Index row_count;
  Index shift;
  const Index* places;  ///< Of each step's chunk in a row.
  Index steps;
  Index steps_per_byte;  ///< So many entries cannot overflow one.
  Index planes;
  /// If not 0, each three steps are of one chunk in three pixels that lie this far apart.
  Index pixel_stride;
  const std::uint8_t* tables;
  const std::uint8_t* panel;
  Index vectors;
  Index prefetch;      ///< In bytes from the weights in use.
  std::int16_t* sums;  ///< It may add to seven rows more.
};

/// out = ((sums << raise) + offsets, or else + out) >> lower, in whole vectors.
struct BitWidening {
  const std::int16_t* sums;
  Index sums_stride;
  Index rows;
  Index columns;
  const float* offsets;
  std::int32_t raise;
  std::int32_t lower;
  float* out;
  Index out_stride;
};

struct Bits {
  /// The channels that share a byte of weights; 0 if the CPU has no such kernels.
  Index chunk = 0;
  Index width = 0;  ///< The filters in a vector.
  Index most_vectors = 0;
  void (*pack)(const BitPacking&) = nullptr;
  void (*multiply)(const BitProduct&) = nullptr;
  void (*widen)(const BitWidening&) = nullptr;
  /// In place of widening the sums, and then comparing them with up to 15 thresholds.
  void (*compare)(const BitWidening&, const Requantization&) = nullptr;
};

using CopyKernel = void (*)(const void* source, Strides from, void* target, Strides to, Index rows,
                            Index columns);
using MapKernel = void (*)(const Operand* operands, const Tile& out, const Streams& ahead);

struct Kernels {
  std::string_view isa;
  Index lanes;
  Index panel_width;

  Dots floats;
  Dots pairs;  ///< int16 by int16.
  Dots quads;  ///< uint8 by int8, if the CPU has that.
  Bits bits;
  void (*requantize)(const Requantization&);
  void (*pack_words)(const WordPacking&);
  void (*expand_words)(const WordExpansion&);
  void (*pool)(const WindowRow&, Reducer);
  void (*max_pool_codes)(const WindowRow&);
  Winograd winograd_2;
  Winograd winograd_4;
  Winograd winograd_codes;  ///< For `pairs`, with tiles of 2x2.

  std::array<MapKernel, lanes::Mapped::size> map;
  void (*run_series)(const Series&);
  void (*softmax)(const Operand& x, const Tile& out, const SoftmaxOptions&);
  void (*normalize)(const Operand& x, const Tile& out, float epsilon, bool centre);
  /// out[r] = the reduction of row r, which has `length` elements. A mean is left undivided.
  void (*reduce_rows)(Reducer, const float* x, Index length, float* out, Index rows);
  void (*reduce_integer_rows)(Reducer, const float* x, Index length, float* out, Index rows);
  /// The int32 sum of each column.
  void (*sum_codes)(const std::uint8_t* x, Index row_stride, Index rows, Index columns, float* out);
  /// Row r of `out` is the sum over t of weights[r][t] * row sources[r][t] of `x`.
  void (*blend_rows)(const float* x, const Index* sources, const float* weights, Index taps,
                     const Tile& out);
  CopyKernel copy;  ///< Of any four-byte type.
  CopyKernel copy_codes;
  CopyKernel widen_codes;  ///< To uint16.

  /// Does multiply-adds in registers alone, and returns how many.
  Index (*exercise)(Index rounds);

  template <class F>
  void apply(const Tile& out, std::array<Operand, F::arity> operands) const {
    map[lanes::Mapped::index_of<F>()](operands.data(), out, {});
  }
};

/// Every table that this CPU can run, the widest last.
const std::vector<Kernels>& runnable_kernels();

/// The widest that BITMILL_ISA allows.
const Kernels& select_kernels();

}  // namespace bitmill::cpu
