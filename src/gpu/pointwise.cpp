#include "gpu/pointwise.h"

#include <map>

#include "core/dispatch.h"
#include "ops/codes.h"
#include "ops/elementwise.h"

namespace bitmill::gpu {
namespace {

using Printer = Term (*)(const std::vector<Term>&);

template <class V, class F>
Term print(const std::vector<Term>& operands) {
  return [&]<std::size_t... I>(std::index_sequence<I...>)->Term {
    return F::apply(V(operands[I])...);
  }
  (std::make_index_sequence<F::arity>());
}

template <class V, class... F>
std::map<int, Printer> printers(fn::List<F...> /*functions*/) {
  return {{Elementwise::of<F>().function, print<V, F>}...};
}

/// Null if there is none.
Printer printer_for(Elementwise op, DType dtype) {
  using namespace fn;  // NOLINT(google-build-using-namespace): the two lists.
  static const auto kOnReals =
      printers<Real>(Vectorised::With<Quantize, Equal, Less, LessEqual, IsNaN>());
  static const auto kOnWholes = printers<Whole>(
      VectorisedOnIntegers::With<Divide, Negative, Abs, Sign, PRelu, BitwiseOr, BitwiseXor, Equal,
                                 Less, LessEqual, And, Or, Not>());
  const auto& known = dtype == DType::f32 ? kOnReals : kOnWholes;
  return (dtype == DType::f32 || !is_float(dtype)) && known.contains(op.function)
             ? known.at(op.function)
             : nullptr;
}

/// Float16 only meets float32.
bool can_convert(DType from, DType to) {
  const auto is_plain = [](DType dtype) { return dtype == DType::f32 || !is_float(dtype); };
  return (is_plain(from) && is_plain(to)) ||
         std::minmax({from, to}) == std::pair(DType::f16, DType::f32);
}

Term converted(const Term& x, DType to) {
  if (x.dtype == DType::f16) return real("from_half({0})", x);
  if (to == DType::f16) return formula(to, "to_half({0})", {x});
  if (to == DType::boolean) return truth("{0} != 0", x);
  const bool saturates = x.dtype == DType::f32 && to != DType::f32;
  return formula(to, saturates ? fmt::format("convert_{}_sat({{0}})", c_type(to)) : "{0}", {x});
}

}  // namespace

bool is_printable(const Node& node, const Limits& limits) {
  const DType dtype = node.inputs[0].dtype();
  if (const auto* conversion = node.op.as<Convert>()) return can_convert(dtype, conversion->to);
  if (node.op == Elementwise::of<fn::MultiplyByFloat64>()) return limits.has_doubles;
  if (const auto* function = node.op.as<Elementwise>()) {
    return printer_for(*function, dtype) != nullptr;
  }
  return is_pointwise(node.op) || node.op.as<FlipSign>() != nullptr;
}

Term print_pointwise(const Node& node, const std::vector<Term>& operands) {
  const DType dtype = node.types[0].dtype;
  if (node.op.as<Convert>() != nullptr) return converted(operands[0], dtype);
  if (node.op.as<Select>() != nullptr) {
    return formula(dtype, "{0} ? {1} : {2}", {operands[0], operands[1], operands[2]});
  }
  if (node.op.as<FlipSign>() != nullptr) return formula(dtype, "{0} ^ 128", {operands[0]});
  return printer_for(*node.op.as<Elementwise>(), operands[0].dtype)(operands);
}

Term start_of(Reducer reducer, DType dtype) {
  Term start;
  dispatch(dtype, [&]<class T>(Tag<T>) {
    if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
      dispatch_reducer<T>(reducer, [&](auto /*function*/, T number) {
        start = literal_of(Tensor::of<T>({}, {number}), nullptr);
      });
    }
  });
  return start;
}

Term reduction_step(Reducer reducer, const Term& a, const Term& b) {
  Term result;
  dispatch_reducer<float>(reducer, [&]<class F>(F, float) {
    result = a.dtype == DType::f32 ? print<Real, F>({a, b}) : print<Whole, F>({a, b});
  });
  return result;
}

}  // namespace bitmill::gpu
