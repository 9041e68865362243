// Prints one kernel. Only numbers and names of our own go into it, never text from a model.
#pragma once

#include <functional>
#include <unordered_map>

#include "gpu/launch.h"
#include "gpu/pointwise.h"
#include "ops/window.h"
#include "plan/builder.h"

namespace bitmill::gpu {

struct Lowering {
  Group group;
  PlanBuilder& plan;
  const Limits& limits;
  bool halves_weights;

  Value input(std::size_t index) const { return group.root->inputs[index]; }
  template <Operator T>
  const T* root() const {
    return group.root->op.as<T>();
  }
};

void lower_map(const Lowering& lowering);
void lower_product(const Lowering& lowering);
void lower_reduce(const Lowering& lowering);
void lower_rows(const Lowering& lowering);
void lower_attention(const Lowering& lowering);

/// Where the element at a row-major position lies, as an expression.
std::string offset_in(Layout layout, std::string_view position);

/// Places and positions are expressions of the type `long`, or `int` where all of them fit.
class Writer {
 public:
  explicit Writer(const Lowering& lowering) : lowering_(lowering) {}

  Code code;

  std::string index(std::string_view expression) { return code.define("index", expression); }
  Term term(DType dtype, std::string text) { return {&code, dtype, std::move(text)}; }

  /// The name of the view's buffer.
  std::string buffer(const View& view, bool is_written = false);
  Term load(const View& view, std::string_view offset);
  /// The element that broadcasts to this position of `shape`.
  Term read(Value value, const Shape& shape, std::string_view position);
  void store(const View& view, std::string_view position, const Term& x);

  /// An element of the root's input. It runs the prologue, so it must be asked for only once.
  Term feed(std::string_view position);
  /// Runs the epilogue on an element of the root's result, and stores the group's outputs.
  void finish(std::string_view position, const Term& head);

  /// Starts a kernel with one work-item for each of `count` positions, and names its own.
  std::string each_position(Index count);
  /// Starts a kernel with a group for each of `count` rows of this length. Names `row` and `lane`,
  /// and returns the number of lanes.
  Index each_row(Index count, Index length);
  /// Gives every lane the reduction of what they all hold.
  Term across_lanes(Reducer reducer, const Term& x);

  /// Where one tap of one output's window reads, if it is inside. Positions count pixels.
  struct Tap {
    std::string is_inside;
    std::string offset;
    std::vector<std::string> sources;  ///< Along each spatial axis.
  };
  Tap tap(const Geometry& geometry, const Layout& x, std::string_view pixel,
          std::string_view number);

  std::vector<Tiling> tilings;

  void add_step(std::string_view kernel);
  void add_helper(std::string_view kernel, const View& from, const View& to);

 private:
  struct Argument {
    View view;
    bool is_written;
  };
  using Terms = std::unordered_map<int, Term>;

  void run(const Group& group, std::string_view position, Terms& terms);
  Term looked_up(const Node& node, const Term& code_term);
  void describe(Step& step) const;

  const Lowering& lowering_;
  std::vector<Argument> arguments_;
  Index largest_ = 0;  ///< Of any position or offset.
  Index lanes_ = 0;
  int shared_ = 0;
};

}  // namespace bitmill::gpu
