#include "plan/builder.h"

#include "core/arithmetic.h"
#include "ops/movement.h"
#include "plan/chains.h"

namespace bitmill {

void Backend::lower(const Group& group, PlanBuilder& plan) const {
  Node& node = *group.root;
  std::vector<View> views;
  for (const Value input : node.inputs) views.push_back(input ? plan.dense(input) : View{});
  for (int i = 0; i < node.op.result_count(); ++i) views.push_back(plan.allocate(node.result(i)));
  plan.add_step("plain", 1, [op = node.op, views](const Frame& frame, Index /*task*/) {
    thread_local std::vector<Tensor> tensors;
    tensors.clear();
    for (const View& view : views) {
      tensors.push_back(view.buffer < 0 ? Tensor() : frame.tensor(view));
    }
    op.evaluate(tensors);
  });
}

void Backend::copy(const View& from, const View& to, PlanBuilder& plan) const {
  plan.add_helper("plain-copy", from, to, 1, [=](const Frame& frame, Index /*task*/) {
    copy_elements(to.dtype, frame.buffers[from.buffer], from.layout, frame.buffers[to.buffer],
                  to.layout);
  });
}

Plan PlanBuilder::build(const Graph& graph, const std::vector<Group>& groups,
                        const Backend& backend, Weights& weights, int threads) {
  PlanBuilder builder(graph, backend, weights, threads);
  for (const Group& group : groups) {
    builder.group_ = &group;
    builder.reads_.clear();
    builder.writes_.clear();
    ++builder.time_;
    try {
      if (group.first().op.is_view()) {
        builder.lower_view(*group.root);
      } else {
        backend.lower(group, builder);
      }
    } catch (const Error& error) {
      throw error.within(describe(group.first().origin));
    }
  }
  builder.write_outputs();
  chain_steps(builder.plan_, builder.tenants_, threads);
  builder.lay_out_arena();
  backend.finish(builder.plan_);
  return std::move(builder.plan_);
}

PlanBuilder::PlanBuilder(const Graph& graph, const Backend& backend, Weights& weights, int threads)
    : graph_(graph),
      backend_(backend),
      weights_(weights),
      threads_(threads),
      uses_(count_uses(graph, graph.schedule())),
      views_(graph),
      output_buffer_(graph) {
  for (Index i = 0; const Value input : graph.inputs()) {
    views_[input] = add_buffer({Buffer::Home::input, i++}, input.type());
  }
  for (Value output : graph.outputs) {
    outputs_.push_back(add_buffer({Buffer::Home::output, std::ssize(outputs_)}, output.type()));
    plan_.outputs.push_back(output.type());
    while (made_by<Reshape>(output) != nullptr) output = output.node().inputs[0];
    output_buffer_[output] = 1 + outputs_.back().buffer;
  }
}

View PlanBuilder::add_buffer(Buffer buffer, const TensorType& type) {
  buffer.bytes = type.bytes();
  plan_.buffers.push_back(buffer);
  tenants_.push_back({round_up(type.bytes(), backend_.alignment()), time_, time_});
  return {static_cast<int>(plan_.buffers.size()) - 1, type.dtype, Layout::dense(type.shape)};
}

View PlanBuilder::add_constant(std::shared_ptr<const Tensor> tensor) {
  const View view =
      add_buffer({Buffer::Home::constant, std::ssize(plan_.constants)}, tensor->type());
  plan_.constants.push_back(std::move(tensor));
  reads_.push_back(view.buffer);
  return view;
}

View PlanBuilder::view(Value value) {
  View& view = views_[value];
  if (view.buffer < 0) view = add_constant(weights_.plain(value.constant()));
  tenants_[view.buffer].last = time_;
  reads_.push_back(view.buffer);
  return view;
}

View PlanBuilder::dense(Value value) {
  const View current = view(value);
  const Layout& layout = current.layout;
  if (layout.is_dense()) {
    return views_[value] =
               current.with({layout.shape, Layout::dense(layout.shape).strides, layout.offset});
  }
  const View copy = room_for(value);
  backend_.copy(current, copy, *this);
  return views_[value] = copy;
}

View PlanBuilder::room_for(Value value) {
  const int output = output_buffer_[value] - 1;
  return output < 0 ? temporary(value.type())
                    : View{output, value.dtype(), Layout::dense(value.shape())};
}

View PlanBuilder::dense_rows(Value value) {
  const View current = view(value);
  const Layout& layout = current.layout;
  const bool ready = layout.rank() == 0 || layout.shape.back() == 1 || layout.strides.back() == 1;
  return ready ? current : dense(value);
}

View PlanBuilder::dense_copy(const View& source) {
  const View copy = temporary({source.dtype, source.shape()});
  backend_.copy(source, copy, *this);
  return copy;
}

View PlanBuilder::with_slack(const View& source) {
  return plan_.buffers[source.buffer].home == Buffer::Home::arena ? source : dense_copy(source);
}

View PlanBuilder::packed(Value weights, std::string layout, Index floats,
                         const Weights::Pack& pack) {
  const TensorType type{DType::f32, {floats}};
  if (weights.constant()) {
    return add_constant(weights_.packed(weights.constant(), std::move(layout), type, pack));
  }
  const View source = dense(weights);
  const View target = temporary(type);
  add_helper("pack", source, target, 1,
             [=](const Frame& frame, Index /*task*/) { pack(frame.at(source), frame.at(target)); });
  return target;
}

View PlanBuilder::allocate(Value value) {
  bind(value, room_for(value));
  return views_[value];
}

void PlanBuilder::bind(Value value, const View& view) {
  views_[value] = view;
  writes_.push_back(view.buffer);
}

View PlanBuilder::temporary(const TensorType& type) { return add_buffer({}, type); }

Index PlanBuilder::reserve_scratch(Index bytes) {
  const Index first = std::exchange(scratch_bytes_, scratch_bytes_ + round_up(bytes, kCacheLine));
  plan_.scratch_bytes = std::max(plan_.scratch_bytes, scratch_bytes_);
  return first;
}

void PlanBuilder::add_step(std::string_view kernel, Index tasks,
                           std::function<void(const Frame&, Index)> run) {
  Step step{std::string(kernel), tasks, std::move(run), {}, {}, group_->last().types[0]};
  for (const Node* node : group_->nodes()) {
    step.ops.push_back(node->op.label());
    step.origins.push_back(node->origin);
    step.macs += node->op.macs(node->inputs, node->types[0].shape);
  }
  const Node* root = group_->root;
  if (root != nullptr) step.root = root->op.label();
  const DType read =
      root != nullptr && role_of(*root) == Role::root ? root->inputs[0].dtype() : step.output.dtype;
  step.precision = precision_.empty() ? precision_name(read) : std::exchange(precision_, {});
  step.note = std::exchange(note_, {});
  step.apart_because = to_string(group_->apart_because);
  std::ranges::sort(reads_);
  std::ranges::unique_copy(reads_, std::back_inserter(step.reads));
  step.writes = writes_;
  for (const int buffer : writes_) writers_[buffer] = plan_.steps.size();
  plan_.steps.push_back(std::move(step));
  scratch_bytes_ = 0;
}

void PlanBuilder::add_helper(std::string_view kernel, const View& from, const View& to, Index tasks,
                             std::function<void(const Frame&, Index)> run) {
  const OriginPtr origin = group_ == nullptr ? nullptr : group_->first().origin;
  plan_.steps.push_back(
      {.kernel = std::string(kernel),
       .tasks = tasks,
       .run = std::move(run),
       .origins = {origin},
       .output = {to.dtype, to.shape()},
       .precision = precision_name(to.dtype),
       .reads = from.buffer < 0 ? std::exchange(reads_, {}) : std::vector{from.buffer},
       .writes = {to.buffer}});
  std::erase(reads_, from.buffer);
  reads_.push_back(to.buffer);
}

int PlanBuilder::unshared_buffer(Value value) {
  return uses_[value] == 1 && !value.node().op.is_view() ? view(value).buffer : -1;
}

void PlanBuilder::lower_view(Node& node) {
  const Value input = node.inputs[0];
  const View source = node.op.view(view(input).layout) ? view(input) : dense(input);
  views_[node.result()] = source.with(node.op.view(source.layout).value());
  if (writers_.contains(source.buffer)) {
    plan_.steps[writers_[source.buffer]].viewers.push_back(node.origin);
  }
}

void PlanBuilder::write_outputs() {
  group_ = nullptr;
  ++time_;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const View result = view(graph_.outputs[i]);
    if (result.buffer != outputs_[i].buffer && !result.shape().contains(0)) {
      backend_.copy(result, outputs_[i], *this);
    }
  }
}

void PlanBuilder::lay_out_arena() {
  std::vector<Tenant> tenants;
  std::vector<Buffer*> buffers;
  for (std::size_t i = 0; i < tenants_.size(); ++i) {
    if (plan_.buffers[i].home != Buffer::Home::arena) continue;
    tenants.push_back(tenants_[i]);
    buffers.push_back(&plan_.buffers[i]);
  }
  plan_.arena_bytes = assign_offsets(tenants);
  for (std::size_t i = 0; i < tenants.size(); ++i) buffers[i]->place = tenants[i].offset;
}

}  // namespace bitmill
