#include "ops/elementwise.h"

#include <array>

#include "core/dispatch.h"
#include "ops/codes.h"
#include "ops/notation.h"

namespace bitmill {
namespace {

using fn::Domain;

constexpr bool takes(Domain domain, DType dtype) {
  switch (domain) {
    case Domain::float32:
      return dtype == DType::f32;
    case Domain::int32:
      return dtype == DType::i32;
    case Domain::words:
      return dtype == DType::f32 || dtype == DType::i32;
    case Domain::floats:
      return is_float(dtype) && is_number(dtype);
    case Domain::integers:
      return is_number(dtype) && !is_float(dtype);
    case Domain::numbers:
      return is_number(dtype);
    case Domain::booleans:
      return dtype == DType::boolean;
    case Domain::bits:
      return !is_float(dtype);
    case Domain::numbers_and_booleans:
      break;
  }
  return is_number(dtype) || dtype == DType::boolean;
}

/// A stretch of a result, with the elements of each operand that go into it.
struct Run {
  std::array<const std::byte*, 3> operands;
  std::array<Index, 3> steps;
  std::byte* result;
  Index length;

  template <class T>
  T operand(std::size_t which, Index i) const {
    return reinterpret_cast<const T*>(operands[which])[i * steps[which]];
  }
  template <class T>
  T* results() const {
    return reinterpret_cast<T*>(result);
  }
};

/// Broadcasts `operands` against `y`, and hands over one run at a time.
void for_each_run(std::span<const Tensor> operands, const Tensor& y, void (*visit)(const Run&)) {
  std::array<Layout, 3> layouts;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    layouts[i] = Layout::dense(operands[i].shape()).broadcast_to(y.shape());
  }
  coalesce(std::span(layouts).first(operands.size()));
  const Shape& shape = layouts[0].shape;
  Run run{{}, {}, y.raw(), shape.back()};
  for_each_index(shape.first(shape.size() - 1), [&](const Dims& row) {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      run.operands[i] =
          operands[i].raw() + dot(row, layouts[i].strides) * size_of(operands[i].dtype());
      run.steps[i] = layouts[i].strides.back();
    }
    visit(run);
    run.result += run.length * size_of(y.dtype());
  });
}

template <class F, class T>
auto apply_at(const Run& run, Index i) {
  return [&]<std::size_t... K>(std::index_sequence<K...>) {
    return F::apply(run.operand<T>(K, i)...);
  }
  (std::make_index_sequence<F::arity>{});
}

/// How to compute one function in one element type.
struct Overload {
  DType result = DType::f32;
  void (*apply)(const Run&) = nullptr;
};

template <class F>
Overload overload(DType dtype) {
  return dispatch(dtype, []<class T>(Tag<T>) {
    if constexpr (takes(F::domain, dtype_of<T>())) {
      using Result = decltype(apply_at<F, T>(Run{}, 0));
      return Overload{dtype_of<Result>(), [](const Run& shared) {
                        const Run run = shared;  // A copy that byte stores cannot alias.
                        for (Index i = 0; i < run.length; ++i) {
                          run.results<Result>()[i] = apply_at<F, T>(run, i);
                        }
                      }};
    } else {
      return Overload{};
    }
  });
}

struct Definition {
  std::string_view name;
  std::size_t arity;
  bool commutes;
  fn::Trend trend;
  Overload (*overload)(DType);
};

template <class... F>
constexpr auto define(fn::List<F...> /*functions*/) {
  return std::array{Definition{F::name, F::arity, F::commutes, F::trend, overload<F>}...};
}

constexpr auto kDefinitions = define(fn::All{});

DType common_type(const Promote& op, Value a, Value b) {
  const auto [low, high] = std::minmax({a.dtype(), b.dtype()});
  if (low == DType::boolean || is_float(low) != is_float(high)) return high;
  if (op.scalars_yield && (a.rank() == 0) != (b.rank() == 0)) {
    return (a.rank() == 0 ? b : a).dtype();
  }
  if (low == DType::f16 && high == DType::bf16) return DType::f32;
  if (low >= DType::i8 || high < DType::i8 || size_of(low) < size_of(high)) return high;
  // The signed type that is twice as wide as the unsigned one.
  return low == DType::u64 ? op.for_mixed_64_bits
                           : *parse_dtype(fmt::format("int{}", 16 * size_of(low)));
}

}  // namespace

Elementwise Elementwise::named(std::string_view name) {
  const auto* found = std::ranges::find(kDefinitions, name, &Definition::name);
  if (found == kDefinitions.end()) unsupported("there is no function {}", name);
  return {static_cast<int>(found - kDefinitions.begin())};
}

std::string_view Elementwise::label() const { return kDefinitions[function].name; }

bool Elementwise::is_vectorised(DType dtype) const {
  if (dtype == DType::f32) return function < fn::Vectorised::size || *this == of<fn::Quantize>();
  return dtype == DType::i32 && []<class... F>(Elementwise op, fn::List<F...>) {
    return ((op == of<F>()) || ...);
  }(*this, fn::VectorisedOnIntegers{});
}

fn::Trend Elementwise::trend() const { return kDefinitions[function].trend; }

bool Elementwise::commutes() const { return kDefinitions[function].commutes; }

TensorType Elementwise::infer(std::span<const Value> operands) const {
  const Definition& definition = kDefinitions[function];
  require(operands.size() == definition.arity, "{} takes {} operands, not {}", label(),
          definition.arity, operands.size());
  const DType dtype = operands[0].dtype();
  Shape shape;
  for (const Value operand : operands) {
    require_same_dtype(operands[0], operand);
    shape = broadcast_shapes(shape, operand.shape());
  }
  const Overload chosen = definition.overload(dtype);
  if (chosen.apply == nullptr) unsupported("{} of {} is not supported", label(), dtype);
  return {chosen.result, shape};
}

void Elementwise::evaluate(std::span<const Tensor> tensors) const {
  for_each_run(tensors.first(tensors.size() - 1), tensors.back(),
               kDefinitions[function].overload(tensors[0].dtype()).apply);
}

TensorType Select::infer(Value condition, Value yes, Value no) const {
  require(condition.dtype() == DType::boolean, "the condition must be bool, not {}",
          condition.dtype());
  require_same_dtype(yes, no);
  return {yes.dtype(),
          broadcast_shapes(condition.shape(), broadcast_shapes(yes.shape(), no.shape()))};
}

void Select::evaluate(const Tensor& condition, const Tensor& yes, const Tensor& no,
                      const Tensor& y) const {
  dispatch(y.dtype(), [&]<class T>(Tag<T>) {
    for_each_run(std::array{condition, yes, no}, y, [](const Run& run) {
      for (Index i = 0; i < run.length; ++i) {
        run.results<T>()[i] = run.operand<T>(run.operand<bool>(0, i) ? 1 : 2, i);
      }
    });
  });
}

Value ConvertLike::expand(Value x, Value model) const {
  return is_implied && is_16_bit_float(model.dtype()) ? make(Convert{model.dtype(), true}, {x})
                                                      : convert(x, model.dtype());
}

Values Promote::expand(Value a, Value b) const {
  const DType common = common_type(*this, a, b);
  return {convert(a, common), convert(b, common)};
}

Value MixedPower::expand(Value base, Value exponent) const {
  const DType common =
      is_float(exponent.dtype()) && !is_float(base.dtype()) ? DType::f64 : base.dtype();
  return convert(power(convert(base, common), convert(exponent, common)), base.dtype());
}

Value ClampBetween::expand(Value x) const {
  return is_float(x.dtype()) ? clamp(x, low, high) : clamp(x, std::ceil(low), std::floor(high));
}

Value OnAnyNumber::expand(Value x) const {
  if (is_float(x.dtype())) return make(function, {x});
  if (function == Elementwise::of<fn::Floor>() || function == Elementwise::of<fn::Round>()) {
    return x;
  }
  return convert(function_of<fn::Round>(make(function, {convert(x, DType::f64)})), x.dtype());
}

Value FloorDivide::expand(Value a, Value b) const {
  if (!is_float(a.dtype())) return (a - function_of<fn::FloorMod>(a, b)) / b;
  return floats_too ? function_of<fn::Floor>(a / b) : a / b;
}

bool is_pointwise(const Op& op) {
  // Views already pass an implied conversion, in the other direction.
  if (const auto* conversion = op.as<Convert>()) return !conversion->is_implied;
  return op.as<Elementwise>() != nullptr || op.as<Select>() != nullptr ||
         op.as<Lookup>() != nullptr;
}

}  // namespace bitmill
