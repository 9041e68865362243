// A model compiled for one set of input shapes: a flat list of steps over numbered buffers.
#pragma once

#include <any>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/arithmetic.h"
#include "core/layout.h"
#include "graph/graph.h"

namespace bitmill {

/// Where a value lies while the plan runs.
struct View {
  int buffer = -1;
  DType dtype = DType::f32;
  Layout layout;

  const Shape& shape() const { return layout.shape; }
  View with(const Layout& other) const { return {buffer, dtype, other}; }
};

/// What a task sees of one run.
struct Frame {
  std::byte* const* buffers;
  std::byte* scratch;  ///< This thread's own.

  template <class T = float>
  T* start(int buffer) const {
    return reinterpret_cast<T*>(buffers[buffer]);
  }
  /// The view's first element.
  template <class T = float>
  T* at(const View& view) const {
    return start<T>(view.buffer) + view.layout.offset;
  }
  template <class T = float>
  T* scratch_at(Index byte) const {
    return reinterpret_cast<T*>(scratch + byte);
  }
  /// An element of the view's buffer, whatever its type.
  std::byte* element(const View& view, Index position) const {
    return buffers[view.buffer] + position * size_of(view.dtype);
  }
  /// A dense view as a tensor that owns nothing.
  Tensor tensor(const View& view) const {
    return {{view.dtype, view.shape()}, element(view, view.layout.offset)};
  }
};

/// A second way to run a step whose result is [samples, rows, ...]: any band of rows at a time.
/// Row r of a sample reads `span` rows of the same sample of the input, from r * stride - before.
struct Bands {
  std::function<void(const Frame&, Interval rows)> run;  ///< Rows count through all the samples.
  Index samples = 0;
  Index rows = 0;
  int output = -1;  ///< The result's buffer, if the step writes no other.
  int input = -1;   ///< The input's buffer, if it is dense and nothing else reads it.
  Index stride = 1;
  Index span = 1;
  Index before = 0;
  Index weight_bytes = 0;
};

/// Tasks that may run in any order, on any threads. The next step starts when all have ended.
struct Step {
  std::string kernel;
  Index tasks = 1;
  std::function<void(const Frame&, Index task)> run;

  // For reports and errors.
  std::vector<std::string_view> ops;
  std::vector<OriginPtr> origins;
  TensorType output;
  Index macs = 0;
  std::string precision;
  std::string note;

  std::vector<OriginPtr> viewers;  ///< Of the views of its results, which take no step.
  std::string_view root;
  std::string_view apart_because;
  std::vector<int> reads;  ///< Buffers.
  std::vector<int> writes;

  std::optional<Bands> bands;

  std::string_view device = "cpu";
  std::any launch;     ///< On another device, what its back end runs in place of `run`.
  std::string source;  ///< Of that kernel.
};

struct Buffer {
  enum class Home { arena, input, output, constant, scratch };

  Home home = Home::arena;
  Index place = 0;  ///< The byte in the arena, or the number of the input, output or constant.
  Index bytes = 0;
};

struct Plan {
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<TensorType> outputs;
  std::vector<std::shared_ptr<const Tensor>> constants;
  Index arena_bytes = 0;
  Index scratch_bytes = 0;  ///< For each thread.

  /// If set, it runs the plan on another device, and appends each step's time if there is a list.
  std::function<void(const Plan&, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                     std::vector<double>* seconds)>
      driver;
  int compiled_programs = 0;  ///< By that device's compiler, since the cache lacked them.
};

/// "f32", "bf16", "int32", and "int8" for codes of either sign.
inline std::string precision_name(DType dtype) {
  if (!is_float(dtype)) return std::string(to_string(dtype == DType::u8 ? DType::i8 : dtype));
  return fmt::format("{}f{}", dtype == DType::bf16 ? "b" : "", 8 * size_of(dtype));
}

}  // namespace bitmill
