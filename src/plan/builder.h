#pragma once

#include <string>

#include <unordered_map>
#include "fuse/fuse.h"
#include "plan/arena.h"
#include "plan/plan.h"
#include "plan/weights.h"

namespace bitmill {

class PlanBuilder;

/// What turns groups into steps. This base class does it with the plain evaluator.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Adds the steps that compute the group's outputs. Views never get here.
  virtual void lower(const Group& group, PlanBuilder& plan) const;
  /// Adds a step that copies between two views of one shape.
  virtual void copy(const View& from, const View& to, PlanBuilder& plan) const;
  /// Of each value in the arena, if it needs more than a cache line.
  virtual Index alignment() const { return 1; }
  /// The last word on a whole plan.
  virtual void finish(Plan& /*plan*/) const {}
};

/// Builds a plan one group at a time. Reshapes, transposes, slices and broadcasts only make views;
/// elements move when a step asks for a layout that they do not have.
class PlanBuilder {
 public:
  static Plan build(const Graph& graph, const std::vector<Group>& groups, const Backend& backend,
                    Weights& weights, int threads);

  int threads() const { return threads_; }

  /// The value as it lies.
  View view(Value value);
  /// The value in row-major order.
  View dense(Value value);
  /// The value with neighbours along its last axis next to each other.
  View dense_rows(Value value);
  View dense_copy(const View& source);
  /// The same elements, where up to a cache line past their end may be read.
  View with_slack(const View& source);

  /// Weights in a kernel's own layout. A constant is packed once for all plans (see
  /// `Weights::packed`), and any other value on every run.
  View packed(Value weights, std::string layout, Index floats, const Weights::Pack& pack);

  /// A small table of the back end's own.
  View constant(const Tensor& table) { return add_constant(weights_.plain(Constant::of(table))); }
  Index bytes_of(int buffer) const { return plan_.buffers[buffer].bytes; }

  /// Dense room for a value that the group computes.
  View allocate(Value value);
  /// Dense room that lasts for this group, or longer if `bind` gives a value a view of it.
  View temporary(const TensorType& type);
  void bind(Value value, const View& view);

  /// Room for the next step in each thread's scratch memory. Returns its first byte.
  Index reserve_scratch(Index bytes);

  /// For the report of the step that finishes the group. An empty precision is left to its types.
  void describe_step(std::string precision, std::string note) {
    precision_ = std::move(precision);
    note_ = std::move(note);
  }
  /// The step that finishes the group.
  void add_step(std::string_view kernel, Index tasks, std::function<void(const Frame&, Index)> run);
  /// A step that only prepares for it, and so has no operators of its own. Without `from`, it reads
  /// all that the group has asked for so far.
  void add_helper(std::string_view kernel, const View& from, const View& to, Index tasks,
                  std::function<void(const Frame&, Index)> run);
  Step& last_step() { return plan_.steps.back(); }
  /// Lets the step that was added last join a chain.
  void offer_bands(Bands bands) { plan_.steps.back().bands = std::move(bands); }
  /// For `Bands::input`: the value's buffer if this is its only reader, and otherwise -1.
  int unshared_buffer(Value value);

 private:
  PlanBuilder(const Graph& graph, const Backend& backend, Weights& weights, int threads);

  View add_buffer(Buffer buffer, const TensorType& type);
  View add_constant(std::shared_ptr<const Tensor> tensor);
  /// An output of the plan if the value is one, and otherwise a temporary.
  View room_for(Value value);
  void lower_view(Node& node);
  void write_outputs();
  void lay_out_arena();

  const Graph& graph_;
  const Backend& backend_;
  Weights& weights_;
  int threads_;
  Plan plan_;
  ValueMap<int> uses_;
  ValueMap<View> views_;
  ValueMap<int>
      output_buffer_;  ///< For a value that can be computed right into an output: 1 + its buffer.
  std::vector<View> outputs_;
  std::vector<Tenant> tenants_;  ///< One for each buffer; time is counted in groups.
  const Group* group_ = nullptr;
  std::vector<int> reads_;  ///< Of the step that finishes the group.
  std::vector<int> writes_;
  std::unordered_map<int, std::size_t> writers_;  ///< For a buffer, its step.
  std::string precision_;
  std::string note_;
  Index time_ = 0;
  Index scratch_bytes_ = 0;
};

}  // namespace bitmill
