// A model compiled for one set of input shapes: a flat list of steps over numbered buffers.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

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
  /// A dense view as a tensor that owns nothing.
  Tensor tensor(const View& view) const {
    return {{view.dtype, view.shape()},
            buffers[view.buffer] + view.layout.offset * size_of(view.dtype)};
  }
};

/// Tasks that may run in any order, on any threads. The next step starts when all have ended.
struct Step {
  std::string_view kernel;
  Index tasks = 1;
  std::function<void(const Frame&, Index task)> run;

  // For reports and errors.
  std::vector<std::string_view> ops;
  std::vector<OriginPtr> origins;
  TensorType output;
  Index macs = 0;
};

struct Buffer {
  enum class Home { arena, input, output, constant };

  Home home = Home::arena;
  Index place = 0;  ///< The byte in the arena, or the number of the input, output or constant.
};

struct Plan {
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<TensorType> outputs;
  std::vector<std::shared_ptr<const Tensor>> constants;
  Index arena_bytes = 0;
  Index scratch_bytes = 0;  ///< For each thread.
};

}  // namespace bitmill
