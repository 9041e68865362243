#include "gpu/term.h"

#include <fmt/args.h>

#include <cstring>

#include "graph/convert.h"

namespace bitmill::gpu {

std::string_view c_type(DType dtype) {
  if (dtype == DType::f32) return "float";
  const Index size = size_of(dtype);
  const std::string_view name =
      size <= 2 ? (size == 1 ? "uchar" : "ushort") : (size == 4 ? "uint" : "ulong");
  return name.substr(!is_float(dtype) && dtype >= DType::i8 ? 1 : 0);
}

void Code::add(std::string_view statement) {
  if (statement.starts_with('}')) --depth_;
  text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, statement);
  if (statement.ends_with('{')) ++depth_;
}

std::string Code::define(std::string_view type, std::string_view expression) {
  line("const {} v{} = {};", type, count_, expression);
  return fmt::format("v{}", count_++);
}

Term formula(DType dtype, std::string_view pattern, std::initializer_list<Term> operands) {
  Code* code = nullptr;
  fmt::dynamic_format_arg_store<fmt::format_context> texts;
  for (const Term& operand : operands) {
    if (operand.code != nullptr) code = operand.code;
    texts.push_back(operand.text);
  }
  const std::string expression = fmt::vformat(pattern, texts);
  return {code, dtype,
          code != nullptr ? code->define(c_type(dtype), expression)
                          : fmt::format("(({})({}))", c_type(dtype), expression)};
}

Term literal_of(const Tensor& scalar, Code* code) {
  const DType dtype = scalar.dtype();
  if (dtype == DType::f32 && std::isfinite(*scalar.data<float>())) {
    return {code, dtype, fmt::format("({:#}f)", *scalar.data<float>())};
  }
  if (dtype == DType::i32) {
    return {code, dtype, fmt::format("((int){})", *scalar.data<std::int32_t>())};
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, scalar.raw(), size_of(dtype));
  return {code, dtype,
          dtype == DType::f32 ? fmt::format("as_float({:#x}u)", bits)
                              : fmt::format("(({}){:#x}ul)", c_type(dtype), bits)};
}

Whole wrapping(const Whole& a, std::string_view sign, const Whole& b) {
  const bool is_long = size_of(a.dtype) == 8 || size_of(b.dtype) == 8;
  return whole(fmt::format("({0}){{0}} {1} ({0}){{1}}", is_long ? "ulong" : "uint", sign), a, b);
}

Whole operator>>(const Whole& x, const Whole& count) {
  return whole(
      fmt::format("(ulong){{1}} < {} ? {{0}} >> {{1}} : -({{0}} < 0)", 8 * size_of(x.dtype)), x,
      count);
}

Whole operator/(const Whole& a, const Whole& b) {
  const Whole is_negation = b < Whole(0) && b == Whole(-1);
  const Whole divisor = whole("{0} == 0 ? FAULT + 1 : {0}", select(is_negation, 1, b), b);
  return whole("{0} / {1}", select(is_negation, -a, a), divisor);
}

Whole multiply_by_float64(const Whole& x, const Whole& low, const Whole& high) {
  return word("convert_int_sat(round({0} * as_double(upsample((uint){2}, (uint){1}))))", x, low,
              high);
}

}  // namespace bitmill::gpu
