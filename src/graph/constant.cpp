#include "graph/constant.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/memory.h"

namespace bitmill {
namespace {

/// A longer recipe is evaluated on the spot. That bounds both recursion and repeated work.
constexpr int kMaxSteps = 64;
/// A smaller constant is read at once, so that a new input shape finds it in memory.
constexpr Index kStoredBytes = Index{64} << 10;

std::string_view as_text(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.raw()), tensor.bytes().size()};
}

std::vector<Tensor> load_all(const std::vector<ConstantPtr>& constants) {
  std::vector<Tensor> tensors;
  tensors.reserve(constants.size() + 1);
  for (const ConstantPtr& constant : constants) {
    tensors.push_back(constant ? constant->load() : Tensor());
  }
  return tensors;
}

}  // namespace

Constant::Constant(const TensorType& type)
    : type_(type),
      hash_(std::hash<const void*>{}(this)),
      is_from_codes_(type.dtype == DType::u8 || type.dtype == DType::i8) {}

void Constant::hold(Tensor elements) {
  elements_ = std::move(elements);
  if (is_small()) hash_ = std::hash<std::string_view>{}(as_text(*elements_));
}

ConstantPtr Constant::of(Tensor tensor) {
  std::shared_ptr<Constant> constant(new Constant(tensor.type()));
  constant->hold(std::move(tensor));
  return constant;
}

ConstantPtr Constant::stored(const TensorType& type, Reader read, bool is_external) {
  std::shared_ptr<Constant> constant(new Constant(type));
  constant->read_ = std::move(read);
  constant->is_external_ = is_external;
  return type.bytes() < kStoredBytes ? of(constant->load()) : constant;
}

std::vector<ConstantPtr> Constant::fold(const Op& op, const std::vector<ConstantPtr>& inputs,
                                        const std::vector<TensorType>& types) {
  int steps = 1;
  std::size_t hash = op.hash();
  bool small = types[0].size() <= kSmall;
  bool is_from_codes = false;
  for (const ConstantPtr& input : inputs) {
    if (!input) continue;
    steps += input->steps_;
    hash = hash_combine(hash, input->hash_);
    small = small && input->elements_;
    is_from_codes = is_from_codes || input->is_from_codes_;
  }
  if ((!small || is_from_codes) && types.size() == 1 && steps <= kMaxSteps) {
    std::shared_ptr<Constant> constant(new Constant(types[0]));
    constant->recipe_ = {op, inputs};
    constant->steps_ = steps;
    constant->hash_ = hash;
    constant->is_from_codes_ |= is_from_codes;
    if (small) {
      const Tensor elements(types[0]);
      constant->load_into(elements);
      constant->hold(elements);
    }
    return {constant};
  }

  std::vector<Tensor> tensors = load_all(inputs);
  for (const TensorType& type : types) tensors.emplace_back(type);
  op.evaluate(tensors);
  std::vector<ConstantPtr> results;
  for (const Tensor& result : std::span(tensors).last(types.size())) results.push_back(of(result));
  return results;
}

Tensor Constant::load() const {
  if (elements_) return *elements_;
  // Not from the heap, which would keep the holes that large passing tensors leave.
  const Memory memory = allocate_pages(type_.bytes());
  Tensor tensor(type_, memory.get(), memory);
  load_into(tensor);
  return tensor;
}

void Constant::load_into(const Tensor& target) const {
  if (elements_) {
    std::ranges::copy(elements_->bytes(), target.raw());
  } else if (recipe_) {
    std::vector<Tensor> tensors = load_all(recipe_->inputs);
    tensors.push_back(target);
    recipe_->op.evaluate(tensors);
  } else {
    read(0, target.bytes());
  }
}

void Constant::read(Index first_byte, std::span<std::byte> into) const {
  if (read_) return read_(first_byte, into);
  std::ranges::copy(elements_->bytes().subspan(first_byte, into.size()), into.begin());
}

void Constant::keep_larger_sources() const {
  constexpr Index kMostBytes = Index{16} << 20;
  if (!recipe_) return;
  for (const ConstantPtr& input : recipe_->inputs) {
    if (!input) continue;
    input->keep_larger_sources();
    if (input->read_ && input->type_.size() > type_.size() && input->type_.bytes() <= kMostBytes) {
      input->elements_ = input->load();
    }
  }
}

bool Constant::operator==(const Constant& other) const {
  if (this == &other) return true;
  if (hash_ != other.hash_ || type_ != other.type_) return false;
  if (is_small() && other.is_small()) return as_text(*elements_) == as_text(*other.elements_);
  return recipe_ && other.recipe_ && recipe_->op == other.recipe_->op &&
         std::ranges::equal(
             recipe_->inputs, other.recipe_->inputs,
             [](const ConstantPtr& a, const ConstantPtr& b) { return a && b ? *a == *b : a == b; });
}

}  // namespace bitmill
