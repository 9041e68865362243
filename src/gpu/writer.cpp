#include "gpu/writer.h"

#include <algorithm>
#include <bit>

#include "ops/codes.h"

namespace bitmill::gpu {

const std::string_view kPreamble = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define FAULT (atomic_min(fault, step) * 0)
float from_half(ushort x) { return vload_half(0, (private const half*)&x); }
ushort to_half(float x) {
  ushort y;
  vstore_half_rte(x, 0, (private half*)&y);
  return y;
}
)";

std::string Launch::source(std::string_view name, const Tiling& tiling) const {
  return fmt::format(
      "\nkernel __attribute__((reqd_work_group_size({}, 1, 1)))\nvoid {}(global int* fault, int "
      "step{}) {{\n{}{}}}\n",
      tiling.group, name, parameters, tiling.constants, body);
}

std::string offset_in(Layout layout, std::string_view position) {
  coalesce({&layout, 1});
  std::vector<std::string> terms;
  if (layout.offset != 0) terms.push_back(std::to_string(layout.offset));
  for (Index axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0 || layout.shape[axis] == 1) continue;
    std::string term(position);
    if (const Index below = layout.shape.from(axis + 1).product(); below > 1) {
      term += fmt::format(" / {}", below);
    }
    if (axis > 0) term += fmt::format(" % {}", layout.shape[axis]);
    terms.push_back(layout.strides[axis] == 1 ? term
                                              : fmt::format("{} * {}", term, layout.strides[axis]));
  }
  return terms.empty() ? "0" : fmt::to_string(fmt::join(terms, " + "));
}

std::string Writer::buffer(const View& view, bool is_written) {
  auto found =
      std::ranges::find(arguments_, view.buffer, [](const Argument& x) { return x.view.buffer; });
  if (found == arguments_.end()) found = arguments_.insert(found, {view, false});
  found->is_written |= is_written;
  largest_ = std::max({largest_, view.shape().product(),
                       lowering_.plan.bytes_of(view.buffer) / size_of(view.dtype)});
  return fmt::format("t{}", found - arguments_.begin());
}

Term Writer::load(const View& view, std::string_view offset) {
  return term(view.dtype,
              code.define(c_type(view.dtype), fmt::format("{}[{}]", buffer(view), offset)));
}

Term Writer::read(Value value, const Shape& shape, std::string_view position) {
  if (value.constant() && value.size() == 1) return literal_of(value.constant()->load(), &code);
  const View view = lowering_.plan.view(value);
  return load(view, offset_in(view.layout.broadcast_to(shape), position));
}

void Writer::store(const View& view, std::string_view position, const Term& x) {
  code.line("{}[{}] = {};", buffer(view, true), offset_in(view.layout, position), x.text);
}

Term Writer::looked_up(const Node& node, const Term& code_term) {
  const auto& table = node.op.as<Lookup>()->table;
  const View entries =
      lowering_.plan.constant(Tensor::of({256}, std::vector(table.begin(), table.end())));
  return load(entries, code_term.text);
}

void Writer::run(const Group& group, std::string_view position, Terms& terms) {
  for (Node* node : group.epilogue) {
    std::vector<Term> operands;
    for (const Value input : node->inputs) {
      if (!terms.contains(input.id())) terms[input.id()] = read(input, group.shape(), position);
      operands.push_back(terms[input.id()]);
    }
    terms[node->first_id] = node->op.as<Lookup>() != nullptr ? looked_up(*node, operands[0])
                                                             : print_pointwise(*node, operands);
  }
  for (const Value output : group.outputs) {
    store(lowering_.plan.allocate(output), position, terms.at(output.id()));
  }
}

Term Writer::feed(std::string_view position) {
  const Value x = lowering_.input(0);
  largest_ = std::max(largest_, x.size());
  if (!lowering_.group.prologue) return read(x, x.shape(), position);
  Terms terms;
  run(*lowering_.group.prologue, position, terms);
  return terms.at(x.id());
}

void Writer::finish(std::string_view position, const Term& head) {
  Terms terms;
  if (lowering_.group.root != nullptr) terms[lowering_.group.root->first_id] = head;
  run(lowering_.group, position, terms);
}

std::string Writer::each_position(Index count) {
  const Index size = std::min<Index>(lowering_.limits.group_size, 128);
  tilings = {{"", size, ceil_div(count, size)}};
  code.line("const index i = get_global_id(0);");
  if (count % size != 0) code.line("if (i >= {}) return;", count);
  return "i";
}

Index Writer::each_row(Index count, Index length) {
  lanes_ = static_cast<Index>(std::bit_floor<std::size_t>(
      std::min({lowering_.limits.group_size, std::max<Index>(length / 4, 8), Index{256}})));
  tilings = {{"", lanes_, count}};
  code.line("const index row = get_group_id(0), lane = get_local_id(0);");
  return lanes_;
}

Term Writer::across_lanes(Reducer reducer, const Term& x) {
  const std::string all = fmt::format("shared{}", shared_++);
  code.line("local {} {}[{}];", c_type(x.dtype), all, lanes_);
  code.line("{}[lane] = {};", all, x.text);
  code.line("barrier(CLK_LOCAL_MEM_FENCE);");
  code.line("for (int reach = {}; reach > 0; reach /= 2) {{", lanes_ / 2);
  code.line("if (lane < reach) {{");
  code.line(
      "{}[lane] = {};", all,
      reduction_step(reducer, term(x.dtype, all + "[lane]"), term(x.dtype, all + "[lane + reach]"))
          .text);
  code.line("}}");
  code.line("barrier(CLK_LOCAL_MEM_FENCE);");
  code.line("}}");
  return formula(x.dtype, "{0}", {term(x.dtype, all + "[0]")});
}

Writer::Tap Writer::tap(const Geometry& geometry, const Layout& x, std::string_view pixel,
                        std::string_view number) {
  const Shape pixels = x.shape.first(1) + geometry.output;
  const auto along = [](const Shape& shape, Index axis, Index step, Index first,
                        std::string_view position) {
    return offset_in({shape, Dims::filled(shape.size(), 0).with(axis, step), first}, position);
  };
  Tap tap{"true", along(pixels, 0, x.strides[0], x.offset, pixel)};
  for (Index axis = 0; axis < geometry.rank(); ++axis) {
    const std::string& at = tap.sources.emplace_back(
        index(along(pixels, axis + 1, geometry.strides[axis], -geometry.before[axis], pixel) +
              " + " + along(geometry.kernel, axis, geometry.dilations[axis], 0, number)));
    const Index last = geometry.source(axis, geometry.output[axis] - 1, geometry.kernel[axis] - 1);
    largest_ = std::max(largest_, last);
    if (geometry.before[axis] > 0) tap.is_inside += fmt::format(" && {} >= 0", at);
    if (last >= geometry.input[axis]) {
      tap.is_inside += fmt::format(" && {} < {}", at, geometry.input[axis]);
    }
    tap.offset += fmt::format(" + {} * {}", at, x.strides[axis + 1]);
  }
  return tap;
}

void Writer::describe(Step& step) const {
  Launch launch{.body = fmt::format("  typedef {} index;\n{}", largest_ < 1 << 30 ? "int" : "long",
                                    code.text()),
                .tilings = tilings};
  for (const auto& [view, is_written] : arguments_) {
    launch.parameters += fmt::format(",\n    global {}{}* restrict t{}", is_written ? "" : "const ",
                                     c_type(view.dtype), launch.buffers.size());
    launch.buffers.push_back(view.buffer);
  }
  step.device = "opencl";
  step.launch = std::move(launch);
}

void Writer::add_step(std::string_view kernel) {
  lowering_.plan.add_step(kernel, 1, nullptr);
  describe(lowering_.plan.last_step());
}

void Writer::add_helper(std::string_view kernel, const View& from, const View& to) {
  lowering_.plan.add_helper(kernel, from, to, 1, nullptr);
  describe(lowering_.plan.last_step());
}

}  // namespace bitmill::gpu
