// An operator with its attributes, whatever its C++ type.
//
// An operator is a plain struct that keeps all that is known about it in one place:
//
//   static constexpr std::string_view name;
//   BITMILL_ATTRIBUTES(axis, epsilon);          its fields, if it has any
//
//   TensorType infer(Value...) const;           the result's type; throws on bad inputs
//   void evaluate(const Tensor&..., const Tensor& result) const;     the plain meaning
//   Value expand(Value...) const;               the meaning in terms of other operators
//   std::optional<Layout> view(const Layout&) const;     the result as strides over input 0
//   std::vector<Tensor> run(span<const Tensor>, const Runner&) const;    for results whose shapes
//                                                        are known only afterwards; it ends a stage
//
// A primitive has `infer` and one of `evaluate` and `view`. A composite has `expand`, and gives way
// to its expansion as soon as types are known; with `infer` too, it stays whole for a kernel.
// Parameters may also be one span of all inputs, and results a vector. An absent input is null.
//
// Optional members:
//   static constexpr int first_known_input;     inputs from here on decide shapes, so their values
//                                               must be known before the operator is typed
//                                               (-1 is the last)
//   static constexpr bool computes;             it does arithmetic, which for float16 is done in
//                                               float32
//   static constexpr bool relabels;             its result only names each value of its input anew
//   int result_count() const;                   if it is not 1
//   int picked_inputs() const;                  its result has only elements of so many first
//                                               inputs (-1 is all), so it works on codes as well
//   bool commutes() const;                      its two inputs may swap
//   std::string_view label() const;             a closer name than `name`, for people
//   Index macs(Value..., const Shape& result) const;      multiply-adds, for the profile
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/layout.h"
#include "graph/attributes.h"
#include "graph/value.h"

namespace bitmill {

struct Source;
using SourcePtr = std::shared_ptr<const Source>;
/// Compiles and runs a graph.
using Runner = std::function<std::vector<Tensor>(const SourcePtr&, std::vector<Tensor>)>;

template <class T>
concept Operator = requires {
  { T::name } -> std::convertible_to<std::string_view>;
};

class Op {
 public:
  /// What the struct's type says, and how to call its members.
  struct Kind {
    std::string_view name;
    int first_known_input = std::numeric_limits<int>::max();
    bool computes = false;
    bool relabels = false;
    std::vector<Tensor> (*run)(const void*, std::span<const Tensor>, const Runner&) = nullptr;
    std::vector<TensorType> (*infer)(const void*, std::span<const Value>) = nullptr;
    Values (*expand)(const void*, std::span<const Value>) = nullptr;
    void (*evaluate)(const void*, std::span<const Tensor>) = nullptr;
    std::optional<Layout> (*view)(const void*, const Layout&) = nullptr;
    Index (*macs)(const void*, std::span<const Value>, const Shape&) = nullptr;
  };

  template <Operator T>
  Op(T op);  // NOLINT(google-explicit-constructor): an operator struct is an Op.

  template <Operator T>
  static const Kind* kind_of();

  const Kind* kind() const { return kind_; }
  std::string_view label() const { return facts_->label; }
  int result_count() const { return facts_->result_count; }
  bool commutes() const { return facts_->commutes; }
  /// Of `count` inputs.
  std::size_t picked_inputs(std::size_t count) const {
    return facts_->picked_inputs < 0 ? count : facts_->picked_inputs;
  }

  /// The struct, or null if this is another operator.
  template <Operator T>
  const T* as() const {
    return kind_ == kind_of<T>() ? static_cast<const T*>(facts_->op) : nullptr;
  }

  bool stays_whole() const { return kind_->infer != nullptr; }
  bool makes_own_results() const { return kind_->run != nullptr; }
  /// Whether one of `count` inputs decides shapes.
  bool needs_value(std::size_t input, std::size_t count) const {
    const Index first = kind_->first_known_input;
    return static_cast<Index>(input) >= (first < 0 ? static_cast<Index>(count) + first : first);
  }
  bool is_view() const { return kind_->view != nullptr; }

  std::vector<TensorType> infer(std::span<const Value> inputs) const {
    return kind_->infer(facts_->op, inputs);
  }
  Values expand(std::span<const Value> inputs) const { return kind_->expand(facts_->op, inputs); }
  std::vector<Tensor> run(std::span<const Tensor> inputs, const Runner& runner) const {
    return kind_->run(facts_->op, inputs, runner);
  }
  /// Empty if the result needs a dense input.
  std::optional<Layout> view(const Layout& input) const { return kind_->view(facts_->op, input); }
  Index macs(std::span<const Value> inputs, const Shape& result) const {
    return kind_->macs == nullptr ? 0 : kind_->macs(facts_->op, inputs, result);
  }

  /// The plain evaluator. `tensors` holds the inputs, then `result_count()` tensors to fill.
  void evaluate(std::span<const Tensor> tensors) const;

  std::size_t hash() const { return facts_->hash; }
  friend bool operator==(const Op& a, const Op& b) {
    return a.kind_ == b.kind_ && a.hash() == b.hash() && a.facts_->key == b.facts_->key;
  }

 private:
  struct Facts {
    const void* op = nullptr;
    std::string_view label;
    int result_count = 1;
    bool commutes = false;
    int picked_inputs = 0;
    std::string key;  ///< The attributes as bytes.
    std::size_t hash = 0;
  };
  template <class T>
  struct Holder : Facts {
    T value;
  };

  const Kind* kind_;
  std::shared_ptr<const Facts> facts_;
};

template <Operator... Ops>
bool is_one_of(const Op& op) {
  return ((op.as<Ops>() != nullptr) || ...);
}

namespace detail {

/// Appends attributes to a string, so that equal strings mean equal attributes.
struct KeyWriter {
  std::string& key;

  template <class T>
  void operator()(std::string_view name, T& value) {
    if constexpr (requires { value.attributes(*this); }) {
      value.attributes(*this);
    } else if constexpr (std::is_same_v<T, TensorType>) {
      (*this)(name, value.dtype);
      (*this)(name, value.shape);
    } else if constexpr (requires { value.has_value(); }) {
      key += value ? '1' : '0';
      if (value) (*this)(name, *value);
    } else if constexpr (requires { value.get(); }) {
      const void* const identity = value.get();
      (*this)(name, identity);
    } else if constexpr (requires { value.begin(); }) {
      const auto size = static_cast<Index>(value.size());
      (*this)(name, size);
      for (auto& element : value) (*this)(name, element);
    } else {
      static_assert(std::is_scalar_v<T>);
      key.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }
};

/// Calls `method` with `items` spread over its parameters (or whole, if it takes a span), and then
/// with `extra`.
template <class T, class Result, class First, class... Rest, class Item, class... Extra>
Result spread(Result (T::*method)(First, Rest...) const, const void* op,
              std::span<const Item> items, const Extra&... extra) {
  const T& self = *static_cast<const T*>(op);
  if constexpr (std::is_same_v<First, std::span<const Item>>) {
    return (self.*method)(items, extra...);
  } else {
    constexpr std::size_t kCount = 1 + sizeof...(Rest) - sizeof...(Extra);
    require(items.size() == kCount, "{} takes {} operands, not {}", T::name, kCount, items.size());
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return (self.*method)(items[I]..., extra...);
    }
    (std::make_index_sequence<kCount>{});
  }
}

template <class T>
constexpr Op::Kind describe() {
  Op::Kind kind{T::name};
  if constexpr (requires { T::first_known_input; }) kind.first_known_input = T::first_known_input;
  if constexpr (requires { T::computes; }) kind.computes = T::computes;
  if constexpr (requires { T::relabels; }) kind.relabels = T::relabels;
  if constexpr (requires { &T::run; }) {
    kind.run = [](const void* op, std::span<const Tensor> inputs, const Runner& runner) {
      return std::vector<Tensor>{spread(&T::run, op, inputs, runner)};
    };
  }
  if constexpr (requires { &T::infer; }) {
    kind.infer = [](const void* op, std::span<const Value> inputs) {
      return std::vector<TensorType>{spread(&T::infer, op, inputs)};
    };
  }
  if constexpr (requires { &T::expand; }) {
    kind.expand = [](const void* op, std::span<const Value> inputs) {
      return Values{spread(&T::expand, op, inputs)};
    };
  }
  if constexpr (requires { &T::evaluate; }) {
    kind.evaluate = [](const void* op, std::span<const Tensor> tensors) {
      spread(&T::evaluate, op, tensors);
    };
  }
  if constexpr (requires { &T::view; }) {
    kind.view = [](const void* op, const Layout& input) -> std::optional<Layout> {
      return static_cast<const T*>(op)->view(input);
    };
  }
  if constexpr (requires { &T::macs; }) {
    kind.macs = [](const void* op, std::span<const Value> inputs, const Shape& result) {
      return spread(&T::macs, op, inputs, result);
    };
  }
  return kind;
}

template <class T>
inline constexpr Op::Kind kKind = describe<T>();

}  // namespace detail

template <Operator T>
const Op::Kind* Op::kind_of() {
  return &detail::kKind<T>;
}

template <Operator T>
Op::Op(T op) : kind_(kind_of<T>()) {
  auto holder = std::make_shared<Holder<T>>(Holder<T>{{}, std::move(op)});
  T& value = holder->value;
  holder->op = &value;
  holder->label = T::name;
  if constexpr (requires { value.label(); }) holder->label = value.label();
  if constexpr (requires { value.result_count(); }) holder->result_count = value.result_count();
  if constexpr (requires { value.commutes(); }) holder->commutes = value.commutes();
  if (is_view()) holder->picked_inputs = 1;
  if constexpr (requires { value.picked_inputs(); }) holder->picked_inputs = value.picked_inputs();
  detail::KeyWriter writer{holder->key};
  if constexpr (!std::is_empty_v<T>) value.attributes(writer);
  holder->hash = std::hash<std::string>{}(holder->key) ^ std::hash<const void*>{}(kind_);
  facts_ = std::move(holder);
}

}  // namespace bitmill
