#include "fuse/group.h"
#include "ops/codes.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/product.h"
#include "ops/reduction.h"
#include "ops/resize.h"

namespace bitmill {
namespace {

bool is_closed(const Group& group) { return role_of(group.first()) == Role::unfusable; }

/// Between the types that a lane of 32 bits holds. Floats become codes by Quantize instead.
bool fits_lanes(DType from, DType to) {
  const auto is_word = [](DType dtype) { return dtype == DType::f32 || dtype == DType::i32; };
  if (from == DType::i16 || to == DType::i16) return from == DType::i32 || to == DType::i32;
  return is_code(to) ? from == DType::i32 : is_word(to) && (is_word(from) || is_code(from));
}

bool is_simple(const Node& node) {
  const DType dtype = node.inputs[0].dtype();
  if (const auto* conversion = node.op.as<Convert>()) return fits_lanes(dtype, conversion->to);
  const auto* function = node.op.as<Elementwise>();
  if (function == nullptr) return is_one_of<Lookup, FlipSign>(node.op);
  const bool has_varied_bounds = *function == Elementwise::of<fn::Clamp>() &&
                                 node.inputs[1].size() + node.inputs[2].size() > 2;
  return function->is_vectorised(dtype) && !(dtype == DType::i32 && has_varied_bounds);
}

}  // namespace

Role role_of(const Node& node) {
  if (is_simple(node)) return Role::simple;
  const bool is_root =
      is_one_of<Convolution, MatMul, Pool, Reduce, Resample, Softmax, Normalize, IntegerConvolution,
                IntegerMatMul, IntegerSum, CompressedMatMul>(node.op);
  return is_root && is_kernel_work(node) ? Role::root : Role::unfusable;
}

bool is_kernel_work(const Node& node) {
  if (std::ranges::any_of(node.inputs, [](Value input) { return input && input.size() == 0; })) {
    return false;
  }
  const DType dtype = node.inputs[0].dtype();
  if (dtype == DType::i32) {
    const auto* reduce = node.op.as<Reduce>();
    if (reduce == nullptr) return is_one_of<Concat, Pad, Gather>(node.op);
    return reduce->reducer != Reducer::mean &&
           reduce->axes[0] + reduce->axes.size() == node.inputs[0].rank();
  }
  if (!is_code(dtype)) return dtype == DType::f32 && node.types[0].dtype == DType::f32;
  if (const auto* pool = node.op.as<Pool>()) {
    return dtype == DType::u8 && pool->reducer == Reducer::max;
  }
  return is_one_of<IntegerConvolution, IntegerMatMul, IntegerSum, Concat, Pad, Gather>(node.op);
}

std::string_view to_string(Refusal refusal) {
  constexpr std::array kReasons = {"",
                                   "it stands alone",
                                   "what it reads stands alone",
                                   "a group has one root",
                                   "its shape is not that of the group it reads",
                                   "it needs its input in memory",
                                   "the group it reads is full"};
  return kReasons[static_cast<int>(refusal)];
}

Group Group::of(Node& node) {
  return role_of(node) == Role::simple ? Group{.epilogue = {&node}} : Group{.root = &node};
}

std::vector<Node*> Group::nodes() const {
  std::vector<Node*> all = prologue ? prologue->epilogue : std::vector<Node*>();
  if (root != nullptr) all.push_back(root);
  all.insert(all.end(), epilogue.begin(), epilogue.end());
  return all;
}

Refusal Group::refuses(const Node& reader) const {
  const Role role = role_of(reader);
  if (role == Role::unfusable) return Refusal::unfusable;
  if (is_closed(*this)) return Refusal::follows_unfusable;
  if (role == Role::root && root != nullptr) return Refusal::second_root;
  if (role == Role::root) {
    return streams_its_input(reader) ? Refusal::none : Refusal::reads_in_place;
  }
  if (shape() != reader.types[0].shape) return Refusal::other_shape;
  return epilogue.size() < kMaxSimpleOperators ? Refusal::none : Refusal::too_large;
}

void Group::add(Node& reader) {
  if (role_of(reader) == Role::simple) return epilogue.push_back(&reader);
  *this = {
      .prologue = std::make_shared<Group>(*this), .root = &reader, .apart_because = apart_because};
}

Refusal Group::refuses(const Group& other) const {
  if (is_closed(*this) || is_closed(other)) return Refusal::unfusable;
  if (root != nullptr && other.root != nullptr) return Refusal::second_root;
  if (shape() != other.shape()) return Refusal::other_shape;
  return epilogue.size() + other.epilogue.size() < kMaxSimpleOperators ? Refusal::none
                                                                       : Refusal::too_large;
}

// The root's own operators stay first, since its kernel may do them in registers.
void Group::absorb(Group other) {
  if (other.root != nullptr) std::swap(*this, other);
  epilogue.insert(epilogue.end(), other.epilogue.begin(), other.epilogue.end());
}

bool streams_its_input(const Node& node) {
  if (const auto* reduce = node.op.as<Reduce>()) {
    return reduce->axes.back() - reduce->axes[0] + 1 == reduce->axes.size();
  }
  return is_one_of<Softmax, Normalize>(node.op);
}

}  // namespace bitmill
